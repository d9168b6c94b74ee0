import pytest

from tests.exchange import Exchange


@pytest.fixture
def make_exchange(tmp_path):
    """Makes exchanges that are not running yet, and stops them afterwards."""
    made = []

    def make(**settings):
        made.append(Exchange(tmp_path / f"exchange{len(made)}", **settings))
        return made[-1]

    yield make
    for exchange in made:
        exchange.down()
        if exchange.log_path.exists():
            print(exchange.log())


@pytest.fixture
def exchange(make_exchange):
    return make_exchange().up()
