import pytest

from tests.exchange import Exchange


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One exchange for the tests of a module that keep to their own accounts and symbols."""
    exchange = Exchange(tmp_path_factory.mktemp("shared") / "exchange")
    yield exchange.up()
    exchange.down()
    assert "Traceback" not in exchange.log()
    assert "request failed" not in exchange.log()
