import pytest

from tests.fix.rig import Rig


@pytest.fixture(params=[1, 2], ids=["one partition", "two partitions"])
def rig(request):
    return Rig(request.param)


@pytest.fixture
def trader(rig):
    """Makes clients that are logged on."""

    def make(account=0, **settings):
        client = rig.client(account, **settings)
        assert [message[35] for message in client.log_on()] == ["A"]
        return client

    return make
