import os
import subprocess
import sys
from pathlib import Path

import pytest

from gapless.local import Exchange
from gapless.sandbox import Sandbox
from tests.local.flow import ACCOUNTS, Flow

ROOT = Path(__file__).resolve().parents[2]
PRINTS_A_RUN = """
from gapless.local import Exchange
from tests.local.flow import ACCOUNTS, Flow

exchange = Exchange(accounts=ACCOUNTS)
flow = Flow(3, exchange, exchange.client)
print(flow.run(500), exchange.end_day(), exchange.start_day(), exchange.deposit("BOB", "USD", 1))
print(exchange.split("AAPL", 2, 1), [(event, event.epoch_ns) for event in flow.events["BOB"]])
"""


@pytest.mark.long
def test_random_calls_give_what_they_give_through_a_real_exchange():
    exchange = Exchange(accounts=ACCOUNTS)
    ours = Flow(1, exchange, exchange.client).run(940)
    with Sandbox(accounts=ACCOUNTS) as sandbox:
        theirs = Flow(1, sandbox, sandbox.blocking_client).run(940)
    for part, real_part in zip(ours, theirs, strict=True):
        assert part == real_part
    kinds = {event[0] for events in ours[1] for event in events}
    assert kinds >= {"accepted", "rejected", "replaced", "filled", "canceled", "busted"}


def test_the_same_calls_give_the_same_results_in_any_process():
    def printed(hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.run(
            [sys.executable, "-c", PRINTS_A_RUN], env=environment, cwd=ROOT, capture_output=True, check=True
        ).stdout

    first = printed("1")
    assert b"filled" in first
    assert first == printed("2")
