"""Goals, the ramp, the files, and a sandbox that is known only by its address."""

import csv
import json
import os
import shutil
import subprocess
from contextlib import suppress

import pytest
from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader

from gapless.sandbox import Sandbox
from gapless.tools.loadgen.figures import figures
from gapless.tools.loadgen.goals import Goals, rates_to_try
from gapless.tools.loadgen.latencies import Latencies, unpack
from gapless.tools.loadgen.records import Tally
from tests.admin.test_door import certify
from tests.exchange import GAPLESS


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(settings={"feed.enabled": False}) as running:
        yield running


def loadgen(place, *options, token=None, cwd=None):
    environment = os.environ | ({} if token is None else {"GAPLESS_TOKEN": token})
    command = [*GAPLESS, "loadgen", place, "--resting=20", *options]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    assert not token or token.split()[0] not in done.stdout + done.stderr
    return done


def measured(seconds=1.0):
    tally = Tally()
    tally.sent, tally.accepted, tally.rejections = 102, 100, {1: 2}
    for value_ns in [100_000] * 99 + [3_000_000]:
        tally.latencies.record(value_ns)
    return figures(tally, seconds, 0)


def test_each_goal_that_is_missed_is_named():
    met = Goals(max_latency="P99=0.101ms, max=3000us", min_throughput=100, max_rejected=2, max_reconnects=1)
    assert met.missed(measured(), 1) == met.missed_at(102, measured(), 1) == []
    missed = Goals(max_latency="p50=1s,p99.9=2ms", min_throughput=101, max_rejected=0, max_reconnects=0)
    assert missed.missed(measured(), 1) == [
        "p99.9 latency is 3,000.0 us, above 2,000.0",
        "throughput is 100 a second, below 101",
        "2 orders were rejected, above 0",
        "there were 1 reconnects, above 0",
    ]
    assert met.missed_at(102, measured(2.0), 1) == ["only 51 of 102 requests a second were answered"]


@pytest.mark.parametrize("limit", [0, 130, 999, 1_000, 123_456, 10**9])
def test_the_ramp_comes_within_5_percent_in_few_steps(limit):
    rates = rates_to_try(1_000)
    tried = [next(rates)]
    with suppress(StopIteration):
        while True:
            tried.append(rates.send(tried[-1] <= limit))
    best = max((rate for rate in tried if rate <= limit), default=0)
    assert best >= (limit / 1.05 if limit < 10**8 else 10**8 / 2)
    assert len(tried) <= 17


def test_an_interval_has_only_its_own_latencies():
    latencies = Latencies()
    for values, new in ([5, 5, 1_000_000], [(5, 2), (1_000_000, 1)]), ([], []), ([5, 7], [(5, 1), (7, 1)]):
        for value in values:
            latencies.record(value)
        assert unpack(latencies.take_new()) == new


def test_a_remote_run_that_misses_a_goal_still_writes_files_that_agree(sandbox, tmp_path):
    admin = sandbox.addresses["admin"]
    options = "--rate=2000 --sleep --seconds=0.6 --interval=0.1 --json --max-latency=p99=1us,max=1000s"
    files = "--series=s.csv --histogram=h.hlog --plot=p.html"
    done = loadgen(admin["url"], *options.split(), *files.split(), token=admin["token"], cwd=tmp_path)
    told = json.loads(done.stdout)
    assert (done.returncode, told["failure"], len(told["missed"])) == (3, None, 1)
    assert "missed a goal: p99 latency is" in done.stderr
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert sum(int(row["sent"]) for row in rows) == told["sent"] == 1_200
    assert max(float(row["max_us"] or 0) for row in rows) == pytest.approx(told["latency_us"]["max"], rel=0.005)
    total = HdrHistogram(1, 10**16, 3)
    reader = HistogramLogReader(str(tmp_path / "h.hlog"), total)
    assert [bool(reader.add_next_interval_histogram()) for _ in range(len(rows) + 1)] == [True] * len(rows) + [False]
    reader.close()
    assert total.get_total_count() == told["accepted"] + told["canceled"]
    assert total.get_value_at_percentile(100) / 1000 == pytest.approx(told["latency_us"]["max"], rel=0.006)
    page = (tmp_path / "p.html").read_text()
    assert ("Latency by percentile" in page, admin["token"] in page) == (True, False)


def test_a_run_that_meets_its_goals_says_so(sandbox, tmp_path):
    goals = "--max-latency=max=1000s", "--min-throughput=0.001", "--max-rejected=0"
    done = loadgen(sandbox.directory, "--orders=200", *goals, f"--histogram={tmp_path}/h.hgrm")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "goals       all met")
    assert "#[Max" in (tmp_path / "h.hgrm").read_text()


def test_a_ramp_gives_up_below_its_first_rate(sandbox, tmp_path):
    options = "--ramp", "--max-latency=p50=1us", "--rate=800", "--seconds=0.1", "--sleep", f"--plot={tmp_path}/p.html"
    done = loadgen(sandbox.directory, *options, "--json")
    told = json.loads(done.stdout)
    assert (done.returncode, told["highest_rate"]) == (3, None)
    assert [step["rate"] for step in told["ramp"]] == [800, 400, 200, 100]
    assert told["missed"][0] == "no rate passed, down to 100 a second"
    assert "Latency by rate" in (tmp_path / "p.html").read_text()


@pytest.mark.parametrize(
    ("words", "token", "cause"),
    [
        ("DIR --max-latency=p99=500", None, "has 'p99=500'; allowed"),
        ("DIR --ramp", None, "needs a latency"),
        ("DIR --max-rejected=-1", None, "--max-rejected cannot be -1"),
        ("DIR --series=missing/s.csv", None, "cannot write missing/s.csv"),
        ("URL", None, "needs the admin token"),
        ("URL", "0123456789", "token"),
        ("URL", "0123456789\nsecond line", "not one word"),
        ("http://me:0123456789@127.0.0.1:1", "0123456789", "no user, token or path"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(sandbox, tmp_path, words, token, cause):
    places = {"DIR": sandbox.directory, "URL": sandbox.addresses["admin"]["url"]}
    done = loadgen(*(places.get(word, word) for word in words.split()), token=token, cwd=tmp_path)
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_both_certificates_of_a_remote_sandbox_are_verified(make_exchange):
    tls = {"tls_certificate": "a.pem", "tls_key": "a.key"}
    exchange = make_exchange(admin=tls, gateway=tls)
    certify(exchange, "a")
    url, options = f"https://{exchange.up().settings.admin.listen}", ["--orders=100", "--token-file=admin.token"]
    for option in ("--admin-authority", "--tls-authority"):
        refused = loadgen(url, *options, cwd=exchange.path).stderr
        assert ("is not trusted" in refused, option in refused) == (True, True), refused
        options.append(f"{option}=a.pem")
    assert loadgen(url, *options, cwd=exchange.path).returncode == 0
    assert "only inside TLS" in loadgen(url.replace("https://127.0.0.1", "http://0.0.0.0"), token="0123456789").stderr
