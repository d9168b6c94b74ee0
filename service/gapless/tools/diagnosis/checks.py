"""What `gapless doctor` checks. Each check is safe beside a running exchange."""

import asyncio
import os
import secrets
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from gapless.config.fields import is_loopback, reach, split_address
from gapless.config.home import ADMIN_TOKEN_FILE, READ_TOKEN_FILE, SECRET_FILE, Home
from gapless.errors import Refusal
from gapless.journal import continuity, read_only
from gapless.runtime import histogram, host, open_files
from gapless.stream import sockets
from gapless.tools.diagnosis import probe, units
from gapless.tools.diagnosis.cluster import leadership, silent_members

ECHO_TIMEOUT_S = 1.0
SYNCS = 200
SYNC_BUDGET_S = 1.0
SYNC_BYTES = 512
SLOW_SYNC_S = 0.005
NEEDED_SEGMENTS = 3  # the open one, the spare, and room for a checkpoint
LOW_DISK_SHARE = 0.1
SAFE_ETCD_MEMBERS = 3
USE_UNICAST = 'set stream.interface to this host\'s address on a network with multicast, or stream.mode = "unicast"'


class Finding(Struct):
    verdict: Literal["ok", "warn", "fail"]  # warn: it runs, but slower or less safely than it could
    seen: str
    remedy: str = ""


def build(home: Home) -> Finding:
    if histogram.__file__.endswith(tuple(EXTENSION_SUFFIXES)):
        return Finding("ok", "the cores are compiled")
    remedy = "run `make install`, and use .venv/bin/gapless with no PYTHONPATH"
    return Finding("warn", "the cores are interpreted, which is many times slower", remedy)


def multicast(home: Home) -> Finding:
    settings, stream = home.settings, home.settings.stream
    if stream.mode == "unicast":
        return Finding("ok", "not needed, as stream.mode is unicast")
    group = split_address(stream.group)[0]
    try:
        # On a port of its own, so that no role hears it.
        with (
            sockets.multicast_receiver(f"{group}:0", stream) as receiver,
            sockets.multicast_sender(replace(stream, ttl=0)) as sender,
        ):
            sender.sendto(secrets.token_bytes(8), receiver.getsockname())
            receiver.settimeout(ECHO_TIMEOUT_S)
            receiver.recv(8)
    except (Refusal, OSError) as error:
        cause = str(error).partition(";")[0]
        return Finding("fail", f"a datagram to {group} on {stream.interface} did not come back ({cause})", USE_UNICAST)
    # Only a running role can tell whether the network between hosts carries it.
    figures = {
        (each.partition, role): probe.figures(each.settings, role)
        for each, role in probe.places(home, probe.expected_roles(settings))
    }
    silent = {
        probe.label(role, partition, settings.partitions): seen["gapless_stream_silent"]
        for (partition, role), seen in figures.items()
        if "gapless_stream_silent" in seen and _is_led(figures[partition, "engine"])
    }
    if deaf := [role for role, is_silent in silent.items() if is_silent]:
        return Finding("fail", f"the engine is up, but {stream.group} is silent at: {', '.join(deaf)}", USE_UNICAST)
    hearing = list(silent)
    beyond = f"the engine is heard at: {', '.join(hearing)}" if hearing else "start the roles to check other hosts"
    return Finding("ok", f"{group} works on {stream.interface}; {beyond}")


def socket_buffers(home: Home) -> Finding:
    receive, send = host.granted_udp_buffers()
    seen = f"UDP sockets get {units.size(receive)} to receive and {units.size(send)} to send"
    if min(receive, send) >= host.UDP_BUFFER_BYTES:
        return Finding("ok", seen)
    remedy = f"on the host, as root: {host.buffer_sysctl(host.UDP_BUFFER_BYTES)}"
    return Finding("warn", f"{seen}, so bursts are dropped and asked for again", remedy)


def file_limit(home: Home) -> Finding:
    host.allow_many_files()  # as each role does
    seen = f"a role may open {open_files.limit():,} files, and keeps {open_files.RESERVED} for its own work"
    if not (lowered := open_files.lowered(home.settings)):
        return Finding("ok", seen)
    changes = ", ".join(f"{name} to {value:,}" for name, value in lowered.items())
    remedy = f"raise the hard limit (`ulimit -Hn`, or LimitNOFILE in systemd) to {host.OPEN_FILES}, or lower those"
    return Finding("warn", f"{seen}; that lowers {changes}", remedy)


def journal(home: Home) -> Finding:
    ends = []
    for each in home.each_partition():
        sightings = continuity.sightings(each)
        if each.journal.is_dir() and not each.settings.cluster.etcd:
            with read_only.reading_home(each, None) as view:
                read_only.require_current(view, view.last_state(), sightings)
                ends.append(f"{view.last_seq:,}")
        elif not probe.figures(each.settings, "engine"):  # else it runs on another host
            continuity.require_present(each)
    if not ends:
        return Finding("ok", "none to check here, as the exchange is new, or a cluster, or its engine is elsewhere")
    return Finding("ok", f"ends at report {', '.join(ends)}, and no other store has seen more")


def sync_time(home: Home) -> Finding:
    directory = _journal_disk(home)
    if (kind := host.file_system(directory)) in ("tmpfs", "ramfs"):
        return Finding("warn", f"{directory} is on {kind}, so a reboot loses the journal", "move it to a disk")
    times_s: list[float] = []
    with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
        # Written beforehand, like a segment, so that no sync has metadata to write.
        file.write(bytes(SYNCS * SYNC_BYTES))
        host.sync_data(file.fileno())
        while len(times_s) < SYNCS and sum(times_s) < SYNC_BUDGET_S:
            started_s = time.perf_counter()
            os.pwrite(file.fileno(), b"\1" * SYNC_BYTES, len(times_s) * SYNC_BYTES)
            host.sync_data(file.fileno())
            times_s.append(time.perf_counter() - started_s)
    median_s = statistics.median(times_s)
    seen = f"median {median_s * 1e3:.2f} ms, worst {max(times_s) * 1e3:.2f} ms, of {len(times_s)} syncs"
    if median_s < SLOW_SYNC_S or home.settings.ack == "memory":
        return Finding("ok", seen)
    remedy = "put the journal on a local NVMe disk"
    if home.settings.ack == "disk" and home.settings.partitions == 1:
        remedy += ', or set ack = "memory" if power loss may cost the last orders'
    return Finding("warn", f"{seen}; every acknowledgement waits for one", remedy)


def free_disk(home: Home) -> Finding:
    usage = shutil.disk_usage(_journal_disk(home))
    if not usage.total:
        return Finding("warn", "this file system does not tell its size", "watch its free space yourself")
    seen = f"{units.size(usage.free)} free of {units.size(usage.total)}"
    remedy = "enlarge the disk, or back up and prune the journal; the engine stops when it cannot write"
    needed = NEEDED_SEGMENTS * home.settings.partitions * home.settings.engine.segment_kb * 1024
    if usage.free < needed:
        return Finding("fail", f"{seen}; the journal needs {units.size(needed)} to work in", remedy)
    return Finding("warn", seen, remedy) if usage.free < LOW_DISK_SHARE * usage.total else Finding("ok", seen)


def cores(home: Home) -> Finding:
    settings, isolated = home.settings, host.isolated_cpus()
    cpu, usable = settings.engine.cpu, host.usable_cpus() | isolated
    taken = range(cpu, cpu + settings.partitions) if cpu >= 0 else range(0)  # by the engines, one each
    if absent := [core for core in taken if core not in usable]:
        remedy = f"set it to -1 or one of {sorted(usable)}"
        return Finding("fail", f"engine.cpu is {cpu}, but core {absent[0]} is not here", remedy)
    spinning = settings.partitions + (settings.topology == "split") if settings.busy_poll else 0
    if spinning >= len(usable):
        return Finding("warn", f"busy polling takes {spinning} of {len(usable)} cores", "set busy_poll = false")
    if cpu < 0:
        remedy = "for steadier latency, boot with isolcpus=N nohz_full=N rcu_nocbs=N and set engine.cpu = N"
        return Finding("warn" if spinning else "ok", f"the engine shares all {len(usable)} cores", remedy)
    listed = ",".join(map(str, taken))
    if not isolated.issuperset(taken):
        remedy = f"boot with isolcpus={listed} nohz_full={listed} rcu_nocbs={listed}"
        return Finding("warn", f"the engine has core {listed}, but other programs may run there", remedy)
    for core in taken:
        if (governor := host.cpu_governor(core)) not in ("", "performance"):
            remedy = f"as root: cpupower --cpu {listed} frequency-set --governor performance"
            return Finding("warn", f"core {core} is isolated, but its governor is {governor}", remedy)
    return Finding("ok", f"the engine has core {listed}, which is isolated")


def secret_files(home: Home) -> Finding:
    home.credential(SECRET_FILE)
    present = [path for name in (SECRET_FILE, ADMIN_TOKEN_FILE, READ_TOKEN_FILE) if (path := home.path / name).exists()]
    if exposed := [path.name for path in present if path.stat().st_mode & 0o077]:
        return Finding("warn", f"not private: {', '.join(exposed)}", f"in {home.path}: chmod 600 {' '.join(exposed)}")
    return Finding("ok", "only their owner can read them")


def cluster(home: Home) -> Finding:
    settings = home.settings
    if not settings.cluster.etcd:
        return Finding("ok", "not needed, as this is one machine")
    members = settings.cluster.etcd.split(",")
    silent = asyncio.run(silent_members(home))
    if silent == members:
        return Finding("fail", "no member of etcd answers, so there is no failover", "start etcd, or mend cluster.etcd")
    if local := _loopback_addresses(home):
        return Finding("fail", f"other hosts cannot reach: {', '.join(local)}", "set each to this host's address")
    findings = []
    for each in home.each_partition():
        seen = asyncio.run(leadership(each))
        if seen and seen.problem:
            where = f"partition {each.partition}: " if settings.partitions > 1 else ""
            remedy = "start the engines; their logs say what they wait for"
            findings.append(Finding("warn" if seen.leader else "fail", where + seen.problem, remedy))
    if silent:
        findings.append(Finding("warn", f"no answer from {', '.join(silent)}", "start them: failover needs a majority"))
    if len(members) < SAFE_ETCD_MEMBERS:
        findings.append(Finding("warn", "failover would end with one member of etcd", "name three in cluster.etcd"))
    if not settings.accounts.copies and settings.accounts.built_in:
        findings.append(Finding("warn", "logins would end with one host", "name both services in accounts.copies"))
    fine = Finding("ok", f"a leader and a standby in sync, and {len(members)} members of etcd")
    return min(findings, key=lambda finding: finding.verdict != "fail", default=fine)


CHECKS: dict[str, Callable[[Home], Finding]] = {
    "build": build,
    "multicast": multicast,
    "socket buffers": socket_buffers,
    "open files": file_limit,
    "journal": journal,
    "sync time": sync_time,
    "free disk": free_disk,
    "cores": cores,
    "secrets": secret_files,
    "cluster": cluster,
}


def examine(home: Home) -> dict[str, Finding]:
    findings = {}
    for name, check in CHECKS.items():
        try:
            findings[name] = check(home)
        except (Refusal, OSError) as error:
            findings[name] = Finding("fail", str(error))
    return findings


def _is_led(engine: dict[str, float]) -> bool:
    """Whether this engine's metrics show that a leader, here or on another host, is sending reports."""
    return "gapless_sequence" in engine or any(engine.get(f"gapless_cluster_{name}") for name in ("in_sync", "spare"))


def _loopback_addresses(home: Home) -> list[str]:
    """The loopback addresses that our engine and gateway would give to other hosts, which cannot reach them."""
    settings = home.settings
    is_one_host = all(is_loopback(urlsplit(url).hostname or "") for url in settings.cluster.etcd.split(","))
    if is_one_host:
        return []
    sections = ("cluster", "engine", "archiver") if home.journal.exists() else ()
    told = {f"{name}.listen": getattr(settings, name).listen for name in sections}
    if probe.figures(settings, "gateway"):
        told["gateway.control"] = settings.gateway.control
    return [name for name, address in told.items() if is_loopback(reach(address)[0])]


def _journal_disk(home: Home) -> Path:
    return home.journal if home.journal.exists() else home.path
