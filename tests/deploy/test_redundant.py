"""The redundant set-up's compose file and Kubernetes manifests, judged by the programs that read them."""

import json
import re
import secrets
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from gapless.config import home
from gapless.config.fields import split_address
from gapless.config.ports import on_free_ports
from gapless.roles.feed.addresses import reader_addresses
from gapless.tools.diagnosis.probe import expected_roles
from tests.cluster.rig import start_etcd
from tests.deploy.monitoring import DEPLOY
from tests.deploy.test_monitoring import needs, run
from tests.exchange import ONLY_LOOPBACK, eventually

COUNTS = {"engine": 2, "accounts": 2, "gateway": 2, "feed": 1, "view": 1, "web": 2}
# What a role tells the others, which must therefore name its own host.
OWN_ADDRESSES = {
    "engine": ["cluster.listen", "engine.listen", "archiver.listen", "admin.listen", "engine.metrics"],
    "accounts": ["accounts.listen", "accounts.metrics"],
    "gateway": ["gateway.control", "gateway.metrics"],
    "feed": ["feed.metrics", "feed.control"],
    "view": ["view.metrics"],
    "web": ["web.metrics"],
}


def check_hosts(directory, hosts):
    """`hosts` maps the name by which each container is reached to its role and environment."""
    home.create(directory, {})
    named = {role: {name for name in hosts if hosts[name][0] == role} for role in (*COUNTS, "etcd")}
    assert {role: len(names) for role, names in named.items()} == COUNTS | {"etcd": 3}
    loaded = {}
    for name, (role, environment) in hosts.items():
        assert not re.search("PASSWORD|TOKEN|SECRET", " ".join(environment))
        if role == "etcd":
            peers = dict(peer.split("=") for peer in environment["ETCD_INITIAL_CLUSTER"].split(","))
            assert peers[environment["ETCD_NAME"]] == environment["ETCD_INITIAL_ADVERTISE_PEER_URLS"]
            assert peers[environment["ETCD_NAME"]] == f"https://{name}:2380"
            assert environment["ETCD_CLIENT_CERT_AUTH"] == environment["ETCD_PEER_CLIENT_CERT_AUTH"] == "true"
            continue
        settings = loaded[name] = home.Home(directory, environment).settings
        assert (settings.ack, settings.stream.mode, settings.sandbox) == ("standby", "unicast", False)
        assert {urlsplit(url).hostname for url in settings.cluster.etcd.split(",")} == named["etcd"]
        assert {split_address(copy)[0] for copy in settings.accounts.copies.split(",")} == named["accounts"]
        assert {split_address(one)[0] for one in settings.web.gateways.split(",")} == named["gateway"]
        for section, field in (address.split(".") for address in OWN_ADDRESSES[role]):
            assert split_address(getattr(getattr(settings, section), field))[0] == name
        read = reader_addresses(settings)
        assert {split_address(one)[0] for one in (read.soup, read.glimpse, read.lookups)} == named["feed"]
        for other in expected_roles(settings):
            assert split_address(getattr(settings, other).metrics)[0] in named[other.replace("archiver", "engine")]
    return loaded


@needs("docker-compose")
def test_compose_gives_each_role_settings_that_load_and_a_disk_of_its_own(tmp_path):
    compose = json.loads(run("docker-compose", "config", "--format", "json", cwd=DEPLOY / "redundant").stdout)
    services = compose["services"]
    assert compose["networks"]["inside"]["internal"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    written = [v["source"] for service in services.values() for v in service["volumes"] if not v.get("read_only")]
    assert len(set(written)) == len(written) == len(services)
    hosts = {
        (service["networks"]["inside"] or {"aliases": [name]})["aliases"][0]: (
            (service["command"] or service["entrypoint"])[0],
            service["environment"],
        )
        for name, service in services.items()
        if "environment" in service
    }
    scraped = (DEPLOY / "prometheus/redundant.yml").read_text()
    for name, settings in check_hosts(tmp_path, hosts).items():
        assert f'"{getattr(settings, hosts[name][0]).metrics}"' in scraped


@pytest.fixture
def kubectl(tmp_path):
    """Talks to a real API server, which runs no pods."""
    server = shutil.which("kube-apiserver")
    if not (server and shutil.which("etcd") and shutil.which("openssl") and ONLY_LOOPBACK):
        pytest.skip("needs kube-apiserver with kubectl beside it, etcd, openssl, and a network namespace")
    client, peer, address = (on_free_ports({})[section]["listen"] for section in ("engine", "gateway", "admin"))
    token = secrets.token_hex(16)
    (tmp_path / "tokens").write_text(f"{token},tester,1,system:masters\n")
    run("openssl", "genrsa", "-out", tmp_path / "key", "2048")
    options = {
        "etcd-servers": f"http://{client}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": split_address(address)[1],
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.0.0.0/24",
        "cert-dir": tmp_path,
        "token-auth-file": tmp_path / "tokens",
        "service-account-issuer": "tests",
        "service-account-key-file": tmp_path / "key",
        "service-account-signing-key-file": tmp_path / "key",
    }
    command = [Path(server).with_name("kubectl"), "--kubeconfig=/dev/null", f"--cache-dir={tmp_path / 'cache'}"]
    command += [f"--server=https://{address}", f"--token={token}", f"--certificate-authority={tmp_path}/apiserver.crt"]

    def call(*arguments, stdin=""):
        return subprocess.run([*command, *arguments], input=stdin, capture_output=True, text=True)

    with (
        start_etcd(tmp_path, "only", f"http://{client}", {"only": f"http://{peer}"}) as etcd,
        subprocess.Popen([server, *(f"--{name}={value}" for name, value in options.items())]) as api,
    ):
        try:
            eventually(lambda: call("get", "--raw", "/readyz").returncode == 0, 100)
            yield call
        finally:
            api.kill()
            etcd.kill()


@pytest.mark.namespace
def test_an_api_server_accepts_the_manifests_and_each_pod_gets_settings_that_load(kubectl, tmp_path):
    applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-o", "json", "-k", DEPLOY / "kubernetes")
    assert applied.returncode == 0, applied.stderr
    objects = {(item["kind"], item["metadata"]["name"]): item for item in json.loads(applied.stdout)["items"]}
    assert "Secret" not in {kind for kind, _ in objects}
    services = [item["spec"] for (kind, _), item in objects.items() if kind == "Service"]
    public = objects["NetworkPolicy", "inside"]["spec"]["ingress"][-1]["ports"]
    assert {port["port"] for port in public} == {port["port"] for each in services for port in each.get("ports", ())}
    hosts, probed = {}, {}
    for name in (*COUNTS, "etcd"):
        spec = objects["StatefulSet", name]["spec"]
        service = objects["Service", spec["serviceName"]]["spec"]
        assert service["publishNotReadyAddresses"]
        assert service["selector"] == spec["template"]["metadata"]["labels"]
        (container,) = spec["template"]["spec"]["containers"]
        for pod in (f"{name}-{index}" for index in range(spec["replicas"])):
            environment = {}
            for source in container.get("envFrom", ()):
                environment |= objects["ConfigMap", source["configMapRef"]["name"]]["data"]
            for entry in container.get("env", ()):
                environment[entry["name"]] = entry.get("value", pod).replace("$(POD)", pod)
            host = f"{pod}.{spec['serviceName']}"
            hosts[host] = (container.get("args") or container["command"])[0], environment
            ports = {port["name"]: port["containerPort"] for port in container["ports"]}
            probed[host] = f"{host}:{ports[container['readinessProbe']['httpGet']['port']]}"

        # A pod is checked more closely than a template, as for mounts without a volume.
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec["template"]["spec"]}
        claims = [{"name": claim["metadata"]["name"]} for claim in spec.get("volumeClaimTemplates", ())]
        pod["spec"]["volumes"] = pod["spec"].get("volumes", []) + claims
        kubectl("create", "serviceaccount", "default", "-n", "gapless")
        created = kubectl("create", "-n", "gapless", "-f", "-", stdin=json.dumps(pod))
        assert created.returncode == 0, created.stderr
    for host, settings in check_hosts(tmp_path / "home", hosts).items():
        assert probed[host] == getattr(settings, hosts[host][0]).metrics

    pod["spec"]["containers"][0]["securityContext"] = {}
    assert "violates PodSecurity" in kubectl("create", "-n", "gapless", "-f", "-", stdin=json.dumps(pod)).stderr
