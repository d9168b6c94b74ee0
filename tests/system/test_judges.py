"""Other people's programs check our SoupBinTCP."""

import shutil
import subprocess

import pytest

from gapless.config.fields import split_address
from gapless_protocol import codes, soup
from tests.exchange import PASSWORD
from tests.wire import cancel, enter, parse


async def test_nasdaqs_own_client_logs_in_and_trades(exchange):
    nasdaq = pytest.importorskip("nasdaq_protocols.soup", reason="needs the `judges` extra")
    exchange.trader("bob", AAPL=10).send(enter(1, "S", 10, "10"))
    exchange.add_account("alice", USD=100)
    session = await nasdaq.connect_async(split_address(exchange.settings.gateway.listen), "alice", PASSWORD, sequence=1)
    session.send_unseq_data(enter(1, "B", 10, "10")[3:])
    heard = [parse((await session.receive_msg()).data) for _ in range(2)]
    await session.close()
    assert [(message.kind, message.quantity) for message in heard] == [("A", 10), ("E", 10)]


@pytest.mark.skipif(not (shutil.which("tshark") and shutil.which("text2pcap")), reason="needs tshark")
def test_tshark_reads_our_framing(exchange, tmp_path):
    exchange.add_account("alice", USD=100, AAPL=1)
    client = exchange.connect()
    orders = [enter(1, "B", 5, "10"), enter(2, "S", 1, "10"), enter(3, "B", 1, "10.001"), cancel(1)]
    client.send(soup.login_request("alice", PASSWORD), *orders, soup.packet(codes.LOGOUT))
    received = b"".join(iter(lambda: client.socket.recv(65_536), b""))
    (tmp_path / "hex").write_text(f"000000 {received.hex(' ')}\n")
    subprocess.run(["text2pcap", "-q", "-T", "17000,5000", "hex", "pcap"], cwd=tmp_path, check=True)
    read = ["tshark", "-r", "pcap", "-d", "tcp.port==17000,soupbintcp", "--disable-protocol", "ouch"]

    def tshark(*arguments):
        return subprocess.run([*read, *arguments], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    types = tshark("-T", "fields", "-e", "soupbintcp.packet_type").strip().replace("'", "").split(",")
    assert [letter for letter in types if letter != "H"] == ["A"] + ["S"] * 6
    assert tshark("-Y", "_ws.expert.severity==error") == ""
