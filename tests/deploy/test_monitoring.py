"""The files in deploy/ and docker-compose.yml, judged by the programs that read them."""

import itertools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gapless.config.home import Home
from gapless.config.ports import on_free_ports
from gapless.config.settings import Settings
from gapless.tools.diagnosis.probe import expected_roles
from tests.deploy.monitoring import DEPLOY, ROOT, ask, empty_dashboard_queries
from tests.exchange import eventually
from tests.wire import enter

ALERTS = (DEPLOY / "prometheus/alerts.yml").read_text()


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@needs("promtool")
@pytest.mark.long
def test_each_alert_is_tested_and_documented():
    run("promtool", "check", "config", "prometheus.yml", "redundant.yml", cwd=DEPLOY / "prometheus")
    run("promtool", "test", "rules", "alerts.test.yml", cwd=DEPLOY / "prometheus")
    for name in re.findall(r"alert: (\w+)", ALERTS):
        assert (DEPLOY / "prometheus/alerts.test.yml").read_text().count(name) == 2
        assert name in (ROOT / "docs/operations.md").read_text()


def test_prometheus_scrapes_every_role():
    configuration = (DEPLOY / "prometheus/prometheus.yml").read_text()
    for role in expected_roles(Settings()):
        port = getattr(Settings(), role).metrics.partition(":")[2]
        assert f':{port}"], labels: {{exchange: main, role: {role}}}' in configuration


@needs("prometheus")
@pytest.mark.long
def test_a_real_prometheus_has_data_for_every_panel_and_alert(make_exchange, tmp_path):
    exchange = make_exchange(feed={"enabled": True}, view={"enabled": True}, web={"enabled": True}).up()
    exchange.add_account("alice", USD=10**6)
    roles = expected_roles(exchange.settings)
    targets = [
        {"targets": [getattr(exchange.settings, role).metrics], "labels": {"exchange": "main", "role": role}}
        for role in roles
    ]
    job = {"job_name": "gapless", "scrape_interval": "250ms", "static_configs": targets}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = on_free_ports({})["engine"]["metrics"]
    refs = itertools.count(1)

    def trade_and_look():
        client = exchange.login("alice", sequence=0)
        client.send(enter(next(refs), "B", 1, "10"))
        client.drain()
        client.close()
        return not empty_dashboard_queries(address) or print(empty_dashboard_queries(address))

    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=figures", f"--web.listen-address={address}")
    with subprocess.Popen(["prometheus", *options], cwd=tmp_path) as prometheus:
        try:
            for role in roles:
                run("promtool", "check", "metrics", input=exchange.get(role, "/metrics"))
            eventually(lambda: ask(address, "gapless_sequence"), 60)
            eventually(trade_and_look)
            for name in re.findall(r"gapless_(?!cluster)\w+", ALERTS):  # a scrape that timed out hides its series
                eventually(lambda name=name: ask(address, name) or print(name))
        finally:
            prometheus.terminate()


@needs("docker-compose")
def test_compose_publishes_only_on_loopback_and_keeps_the_sandbox_apart(make_exchange):
    compose = json.loads(run("docker-compose", "--profile", "load", "config", "--format", "json", cwd=ROOT).stdout)
    services, path = compose["services"], make_exchange(sandbox=False).path
    assert set(expected_roles(Settings())) - {"archiver"} <= set(services)
    assert compose["networks"]["inside"]["internal"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    for service in services.values():
        environment, volumes = service.get("environment", {}), {volume["source"] for volume in service["volumes"]}
        assert not re.search("PASSWORD|TOKEN|SECRET", " ".join(environment))
        is_sandbox = Home(path, environment).settings.sandbox
        assert is_sandbox == (volumes == {"sandbox"}) == (service.get("profiles") == ["load"])


@needs("systemd-analyze")
def test_systemd_accepts_the_units(tmp_path):
    for unit in ("gapless.target", "gapless@.service"):
        text = (DEPLOY / "systemd" / unit).read_text()
        (tmp_path / unit).write_text(text.replace("/opt/gapless/bin/gapless", str(Path(sys.executable))))
    verdict = run("systemd-analyze", "verify", tmp_path / "gapless.target", tmp_path / "gapless@engine.service")
    assert "gapless" not in verdict.stderr
