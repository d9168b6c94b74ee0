import pytest

from gapless.journal.account_database import Database
from gapless.runtime import sealing
from tests.admin.test_keys import add_key
from tests.cluster.rig import wait_in_sync
from tests.exchange import eventually


@pytest.mark.long
@pytest.mark.parametrize("is_built_in", [True, False])
def test_the_other_host_gets_a_web_keys_secret(cluster, is_built_in):
    roles = ("engine", "accounts") if is_built_in else ("engine",)
    for host in [cluster.add_host(), cluster.add_host()]:
        host.spawn("engine", GAPLESS_ACCOUNTS__BUILT_IN=str(is_built_in).lower())
        if is_built_in:
            host.spawn("accounts")
        host.wait_ready(*roles)
    leader, standby = cluster.hosts
    wait_in_sync(leader, standby)
    key, secret = add_key(leader, "FEES", "web")
    stored = eventually(lambda: Database(standby.home.accounts_database).credentials().get(key))
    assert sealing.unseal([standby.home.secret], key, stored.hash) == secret
