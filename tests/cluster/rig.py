import shutil
import subprocess

from xxhash import xxh3_64_digest

from gapless.config import home
from gapless.config.ports import on_free_ports
from gapless.journal import files
from gapless.journal.disk import Directory
from gapless.journal.reader import Reader
from tests.exchange import eventually


def start_etcd(directory, name, client_url, peers, prefix=()):
    """`peers` maps each member's name to its peer URL."""
    options = {
        "name": name,
        "data-dir": directory / f"etcd-{name}",
        "listen-client-urls": client_url,
        "advertise-client-urls": client_url,
        "listen-peer-urls": peers[name],
        "initial-advertise-peer-urls": peers[name],
        "initial-cluster": ",".join(f"{member}={url}" for member, url in peers.items()),
        "heartbeat-interval": 50,
        "election-timeout": 500,
        "pre-vote": "true",
    }
    arguments = [f"--{option}={value}" for option, value in options.items()]
    return subprocess.Popen([*prefix, "etcd", *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


class Cluster:
    """Engines, each in a directory of its own, around one etcd on loopback."""

    etcd_prefix = ()

    def __init__(self, directory, make_exchange):
        self._directory = directory
        self._make = make_exchange
        spare = on_free_ports({})
        self._urls = [f"http://{spare[section]['listen']}" for section in ("engine", "gateway")]
        self._accounts = [spare[section]["listen"] for section in ("accounts", "admin", "view")]
        self._group = spare["stream"]["group"]
        self.hosts = []
        self.etcd = None

    def start_etcd(self):
        self.etcd = start_etcd(self._directory, "only", self._urls[0], {"only": self._urls[1]}, self.etcd_prefix)

    def stop_etcd(self):
        self.etcd.kill()
        self.etcd.wait()

    def add_host(self, **settings):
        host = self._make(
            ack="standby",
            cluster={"etcd": self._urls[0], **settings.pop("cluster", {})},
            accounts={"listen": self._accounts[len(self.hosts)], "copies": ",".join(self._accounts)},
            stream={"group": self._group, **settings.pop("stream", {})},
            **settings,
        )
        for name in (home.SECRET_FILE, home.ADMIN_TOKEN_FILE) if self.hosts else ():
            shutil.copy(self.hosts[0].path / name, host.path / name)
        host.reload()
        self.hosts.append(host)
        return host

    def start(self, host, roles=("engine", "accounts", "gateway")):
        for role in roles:
            host.spawn(role)
        host.wait_ready(*roles)
        return host


class PatientCluster(Cluster):
    """On a busy host, the defaults would depose a leader, drop a standby or retire a gateway unasked."""

    etcd_prefix = "env", "ETCD_UNSAFE_NO_FSYNC=true"  # its syncs would wait behind other tests' journals

    def add_host(self, cluster=(), engine=(), **settings):
        cluster = {"lease_s": 4, "standby_timeout_ms": 3_000} | dict(cluster)
        return super().add_host(cluster=cluster, engine={"grace_ms": 60_000} | dict(engine), **settings)


def kinds(client):
    return "".join(message.kind for message in client.drain())


def is_in_sync(host):
    return "gapless_cluster_in_sync 1" in (host.get("engine", "/metrics") or "")


def leads(host):
    return "gapless_cluster_leader 1" in (host.get("engine", "/metrics") or "")


def wait_in_sync(*hosts):
    eventually(lambda: all(map(is_in_sync, hosts)), 90)


def stored_reports(host):
    """Each record's reports, by the number of its first."""
    disk = Directory(host.home.journal)
    reader = Reader(disk)
    reader.seek(files.numbers(disk, files.SEGMENT)[0])
    return {record.first_seq: xxh3_64_digest(record.reports()) for record in iter(reader.next, None)}


def assert_one_history(hosts):
    """No sequence number has two meanings. Call it once every engine has rejoined."""
    first, *others = map(stored_reports, hosts)
    for other in others:
        shared = first.keys() & other.keys()
        assert shared
        assert all(first[seq] == other[seq] for seq in shared)
