import pytest

from tests.engine.venue import Venue


@pytest.fixture
def venue():
    return Venue()


@pytest.fixture
def a(venue):
    return venue.trader()


@pytest.fixture
def b(venue):
    return venue.trader()
