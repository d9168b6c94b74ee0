"""An etcd that has gone back, asks for a password, or says what it should not."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import textwrap

import msgspec
import pytest

from gapless.cluster.etcd import Etcd, EtcdError
from gapless.config.ports import on_free_ports
from gapless.engine.replication import records
from tests.cluster.rig import assert_one_history, leads, start_etcd, wait_in_sync
from tests.cluster.test_failover import pair, trade
from tests.deploy.monitoring import DEPLOY
from tests.exchange import eventually


def ask_etcd(host, call):
    async def ask():
        async with contextlib.aclosing(Etcd(host.home)) as etcd:
            return await call(etcd)

    return asyncio.run(ask())


def read_leader(host):
    try:
        return ask_etcd(host, lambda etcd: etcd.read(records.LEADER))
    except EtcdError as error:
        return str(error)


def wait_for_etcd(host):
    eventually(lambda: isinstance(read_leader(host), list))


def replace_etcd_data(cluster, directory, copy=None):
    cluster.stop_etcd()
    shutil.rmtree(directory / "etcd-only")
    if copy:
        copy.rename(directory / "etcd-only")
    cluster.start_etcd()


@pytest.mark.long
@pytest.mark.parametrize("absence", [signal.SIGKILL, signal.SIGSTOP])
def test_a_restored_etcd_does_not_elect_the_standby_that_has_since_fallen_behind(cluster, tmp_path, absence):
    first, second = pair(cluster)
    client = first.trader("alice", USD=1000)
    cluster.etcd.send_signal(signal.SIGSTOP)
    copy = shutil.copytree(tmp_path / "etcd-only", tmp_path / "snapshot")
    cluster.etcd.send_signal(signal.SIGCONT)
    second.kill("engine", absence)
    try:
        trade(client, 1)
        assert first.cli("admin", "withdraw", "alice", "USD", "900").returncode == 0
        first.kill("engine")
        replace_etcd_data(cluster, tmp_path, copy)
    finally:
        second.spawn("engine") if absence == signal.SIGKILL else second.kill("engine", signal.SIGCONT)
    eventually(lambda: f"{first.settings.cluster.listen} does not answer" in second.log())
    assert not leads(second)
    first.spawn("engine")
    wait_in_sync(first, second)
    trade(first.login("alice", sequence=0), 2)
    first.wait_ready("engine")
    assert first.balances("alice")["USD"]["total"] == "100.00"
    assert not list(first.home.journal.glob("*.dropped"))
    assert_one_history([first, second])


@pytest.mark.long
def test_after_etcd_is_wiped_only_the_newest_journal_can_be_promoted(cluster, tmp_path):
    first, second = pair(cluster)
    client = first.trader("alice", USD=1000)
    second.kill("engine")
    trade(client, 1)
    replace_etcd_data(cluster, tmp_path)
    eventually(lambda: "etcd has no record" in first.log())
    eventually(lambda: "has reports that this journal lacks" in second.cli("promote").stderr)
    first.kill("engine")
    eventually(lambda: "does not answer" in second.cli("promote").stderr)
    assert first.cli("promote").returncode == 0
    cluster.start(first, ["engine"])
    trade(first.login("alice", sequence=0), 2)


def test_etcd_may_ask_for_a_password(cluster):
    stranger = cluster.add_host()
    wait_for_etcd(stranger)
    for path, body in [
        ("user/add", {"name": "root", "password": "a sésame"}),
        ("role/add", {"name": "root"}),
        ("user/grant", {"user": "root", "role": "root"}),
        ("enable", {}),
    ]:
        url = f"{stranger.settings.cluster.etcd}/v3/auth/{path}"
        ask_etcd(stranger, lambda etcd, url=url, body=body: etcd._request(url, body, "", 30))
    assert "cluster.etcd_user" in read_leader(stranger)
    host = cluster.add_host(cluster={"etcd_user": "root", "etcd_password_file": "etcd.password"})
    (host.path / "etcd.password").write_text("wrong\n")
    assert "invalid user ID or password" in read_leader(host)
    (host.path / "etcd.password").write_text("a sésame\r\n", encoding="utf-8")

    async def read_with_a_lapsed_token(etcd):
        etcd._token = "lapsed.1"
        return await etcd.read(records.LEADER)

    assert ask_etcd(host, read_with_a_lapsed_token)
    host.spawn("engine")
    eventually(lambda: leads(host))


@pytest.mark.skipif(not (shutil.which("etcd") and shutil.which("openssl")), reason="needs etcd and openssl")
def test_etcd_as_deployed_answers_only_those_who_have_its_certificate(tmp_path, make_exchange):
    subprocess.run(["sh", DEPLOY / "etcd-certificate.sh", tmp_path, "localhost"], check=True)
    pem = str(tmp_path / "etcd.pem")
    deployed = re.findall(r"(ETCD_\w+(?:FILE|AUTH)): (.*)", (DEPLOY / "redundant/docker-compose.yml").read_text())
    environment = [f"{name}={value}".replace('"', "").replace("/tls", str(tmp_path)) for name, value in deployed]
    spare = on_free_ports({})
    url, peer = (f"https://localhost:{spare[role]['listen'].split(':')[1]}" for role in ("engine", "gateway"))
    with start_etcd(tmp_path, "only", url, {"only": peer}, ["env", *environment]) as etcd:
        try:
            wait_for_etcd(make_exchange(ack="standby", cluster={"etcd": url, "etcd_ca": pem, "etcd_certificate": pem}))
            assert "etcd failed" in read_leader(make_exchange(ack="standby", cluster={"etcd": url, "etcd_ca": pem}))
        finally:
            etcd.kill()


@pytest.mark.long
def test_kubernetes_stops_a_leader_only_once_it_has_a_standby(cluster):
    script = textwrap.dedent((DEPLOY / "kubernetes/engine.yaml").read_text().split("- |\n")[1].split("  env:")[0])
    first = cluster.start(cluster.add_host(), ["engine"])
    environment = os.environ | {"GAPLESS_ENGINE__METRICS": first.settings.engine.metrics}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as hook:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                hook.wait(2)
            cluster.start(cluster.add_host(), ["engine"])
            assert hook.wait(60) == 0
        finally:
            hook.kill()


def test_the_lease_is_the_one_that_etcd_granted(cluster):
    host = cluster.add_host()
    wait_for_etcd(host)
    assert ask_etcd(host, lambda etcd: etcd.grant(0))[1] == 1


@pytest.mark.parametrize("secret", [b"", b"another exchange's"])
def test_the_admin_token_goes_to_no_address_that_the_leader_did_not_sign(cluster, secret):
    host = cluster.add_host()
    host.spawn("engine")
    host.wait_ready("engine")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        name = host.settings.cluster.listen
        leader = records.Leader(name, name, name, f"127.0.0.1:{listener.getsockname()[1]}")
        value = msgspec.json.encode(leader.signed(secret) if secret else leader)
        assert ask_etcd(host, lambda etcd: etcd.write({}, {records.LEADER: (value, 0)}))
        assert host.cli("admin", "halt", "AAPL").returncode == 0
        with pytest.raises(BlockingIOError):
            listener.accept()
