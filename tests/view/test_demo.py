import os
import re
import signal
import subprocess

import pytest

from tests.exchange import GAPLESS, eventually
from tests.view.conftest import get_from

READY_TO_TRADE = re.compile(r"http://(.*)/#AAPL\?key=.+&secret=.")


@pytest.mark.long
def test_the_live_demo_opens_with_an_auction_trades_on_both_venues_and_cleans_up(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*GAPLESS, "demo", "--live"], stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            address = next(found[1] for line in demo.stdout if (found := READY_TO_TRADE.search(line)))
            eventually(lambda: get_from(address, "/api/quotes/AAPL").get("shows") == "expected")
            assert get_from(address, "/api/market")["web_api"]
            for venue in ("primary", "ats"):
                eventually(lambda venue=venue: get_from(address, f"/api/quotes/AAPL?venue={venue}")["last"])
        finally:
            demo.send_signal(signal.SIGTERM)
    assert (demo.returncode, list(tmp_path.iterdir())) == (128 + signal.SIGTERM, [])
