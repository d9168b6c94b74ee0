import pytest

from gapless.sandbox import Sandbox
from gapless.sandbox.plugin import gapless_sandbox, make_gapless_sandbox  # noqa: F401  (not registered from source)


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(symbols=["GOOG", "COPY"]) as running:
        yield running
