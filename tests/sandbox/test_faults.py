import asyncio
import http.client
import json
from urllib.parse import urlsplit

import pytest

from gapless.sandbox import SandboxError
from gapless_protocol import mold
from gapless_protocol.codecs import mold as mold_codec
from gapless_protocol.marketdata.addresses import split_address


async def test_a_delay_holds_one_account_s_replies_and_not_its_orders(sandbox):
    async with sandbox.client("ALICE") as alice, sandbox.client("BOB") as bob:
        sandbox.delay_replies(600_000, "alice")
        offer = alice.submit("AAPL", "sell", 1, "10")
        await bob.until_done(await bob.buy("AAPL", 1, "10"))
        assert offer.status == "pending"
        sandbox.delay_replies(20)
        assert (await alice.until_done(offer)).status == "filled"
        sandbox.delay_replies(0)
        assert sandbox.drop_connection() == 2
        await asyncio.gather(alice.sync(), bob.sync())
        assert (alice.reconnects, bob.reconnects) == (1, 1)


async def test_a_gap_is_missing_from_the_datagrams_and_a_reader_fills_it(sandbox):
    heard = asyncio.Queue()

    class Listener(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            if 0 < mold_codec.header_count(data, 0) < mold.END_OF_SESSION:
                heard.put_nowait(mold_codec.header_sequence(data, 0))

    async with sandbox.client("ALICE") as alice:
        async with sandbox.feed(udp=True) as feed:
            await feed.until_live()
            sandbox.open_gap(2)
            for price in (1, 2, 3):
                await alice.buy("MSFT", 1, price)
            await feed.until(lambda: len(feed.quotes("MSFT")[0]) == 3)
        group = split_address(sandbox.addresses["feed"]["group"])
        transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Listener, group)
        first = sandbox.open_gap(2)
        for price in (4, 5, 6):
            await alice.buy("MSFT", 1, price)
        assert await heard.get() == first + 2
        transport.close()


def test_the_control_api_refuses_bad_calls(sandbox):
    url = urlsplit(sandbox.addresses["control"])

    def post(path, body):
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", path, body)
        response = connection.getresponse()
        answer = response.status, json.load(response)
        connection.close()
        return answer

    assert post(f"{url.path}/drop-connection", '{"account": "NOBODY"}') == (200, {"dropped": 0})
    assert post("/drop-connection", "")[0] == 403
    assert post(f"{url.path}/explode", "")[0] == 404
    for body in ('{"ms": -1}', '{"ms": 1, "acount": "BOB"}', "ms=1", ""):
        assert post(f"{url.path}/delay-replies", body)[0] == 400
    with pytest.raises(SandboxError, match="allowed: 0 to"):
        sandbox.open_gap(-1)
    with pytest.raises(SandboxError, match="no account 'ALCIE'"):
        sandbox.delay_replies(100, "ALCIE")
