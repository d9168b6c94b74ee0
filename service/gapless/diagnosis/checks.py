"""What `gapless doctor` checks. Each check is safe beside a running exchange."""

import os
import secrets
import shutil
import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from gapless.config.fields import split_address
from gapless.config.home import ADMIN_TOKEN_FILE, READ_TOKEN_FILE, SECRET_FILE, Home
from gapless.diagnosis import probe, units
from gapless.errors import Refusal
from gapless.runtime import histogram, host
from gapless.stream import sockets

ECHO_TIMEOUT_S = 1.0
SYNCS = 200
SYNC_BUDGET_S = 1.0
SYNC_BYTES = 512
SLOW_SYNC_S = 0.005
NEEDED_SEGMENTS = 3  # the open one, the spare, and room for a checkpoint
LOW_DISK_SHARE = 0.1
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
    figures = {role: probe.figures(settings, role) for role in probe.expected_roles(settings)}
    deaf = [role for role, seen in figures.items() if seen.get("gapless_stream_silent")]
    if deaf and figures["engine"]:
        return Finding("fail", f"the engine is up, but {stream.group} is silent at: {', '.join(deaf)}", USE_UNICAST)
    hearing = [role for role, seen in figures.items() if seen.get("gapless_stream_silent") == 0]
    beyond = f"the engine is heard at: {', '.join(hearing)}" if hearing else "start the roles to check other hosts"
    return Finding("ok", f"{group} works on {stream.interface}; {beyond}")


def socket_buffers(home: Home) -> Finding:
    with sockets.udp_socket() as udp:
        receive, send = (host.buffer_bytes(udp, option) for option in (socket.SO_RCVBUF, socket.SO_SNDBUF))
    seen = f"UDP sockets get {units.size(receive)} to receive and {units.size(send)} to send"
    if min(receive, send) >= sockets.BUFFER_BYTES:
        return Finding("ok", seen)
    remedy = f"on the host, as root: {host.buffer_sysctl(sockets.BUFFER_BYTES)}"
    return Finding("warn", f"{seen}, so bursts are dropped and asked for again", remedy)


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
    if median_s < SLOW_SYNC_S or home.settings.ack != "disk":
        return Finding("ok", seen)
    remedy = 'put the journal on a local NVMe disk, or set ack = "memory" if power loss may cost the last orders'
    return Finding("warn", f"{seen}; every acknowledgement waits for one", remedy)


def free_disk(home: Home) -> Finding:
    usage = shutil.disk_usage(_journal_disk(home))
    seen = f"{units.size(usage.free)} free of {units.size(usage.total)}"
    remedy = "enlarge the disk, or back up and prune the journal; the engine stops when it cannot write"
    needed = NEEDED_SEGMENTS * home.settings.engine.segment_kb * 1024
    if usage.free < needed:
        return Finding("fail", f"{seen}; the journal needs {units.size(needed)} to work in", remedy)
    return Finding("warn", seen, remedy) if usage.free < LOW_DISK_SHARE * usage.total else Finding("ok", seen)


def cores(home: Home) -> Finding:
    settings, isolated = home.settings, host.isolated_cpus()
    cpu, usable = settings.engine.cpu, host.usable_cpus() | isolated
    if cpu >= 0 and cpu not in usable:
        return Finding("fail", f"engine.cpu is {cpu}, which is not here", f"set it to -1 or one of {sorted(usable)}")
    spinning = (2 if settings.topology == "split" else 1) if settings.busy_poll else 0
    if spinning >= len(usable):
        return Finding("warn", f"busy polling takes {spinning} of {len(usable)} cores", "set busy_poll = false")
    if cpu < 0:
        remedy = "for steadier latency, boot with isolcpus=N nohz_full=N rcu_nocbs=N and set engine.cpu = N"
        return Finding("warn" if spinning else "ok", f"the engine shares all {len(usable)} cores", remedy)
    if cpu not in isolated:
        remedy = f"boot with isolcpus={cpu} nohz_full={cpu} rcu_nocbs={cpu}"
        return Finding("warn", f"the engine has core {cpu}, but other programs may run there", remedy)
    if (governor := host.cpu_governor(cpu)) not in ("", "performance"):
        remedy = f"as root: cpupower --cpu {cpu} frequency-set --governor performance"
        return Finding("warn", f"core {cpu} is isolated, but its governor is {governor}", remedy)
    return Finding("ok", f"the engine has core {cpu}, which is isolated")


def secret_files(home: Home) -> Finding:
    home.credential(SECRET_FILE)
    present = [path for name in (SECRET_FILE, ADMIN_TOKEN_FILE, READ_TOKEN_FILE) if (path := home.path / name).exists()]
    if exposed := [path.name for path in present if path.stat().st_mode & 0o077]:
        return Finding("warn", f"not private: {', '.join(exposed)}", f"in {home.path}: chmod 600 {' '.join(exposed)}")
    return Finding("ok", "only their owner can read them")


CHECKS: dict[str, Callable[[Home], Finding]] = {
    "build": build,
    "multicast": multicast,
    "socket buffers": socket_buffers,
    "sync time": sync_time,
    "free disk": free_disk,
    "cores": cores,
    "secrets": secret_files,
}


def examine(home: Home) -> dict[str, Finding]:
    findings = {}
    for name, check in CHECKS.items():
        try:
            findings[name] = check(home)
        except (Refusal, OSError) as error:
            findings[name] = Finding("fail", str(error))
    return findings


def _journal_disk(home: Home) -> Path:
    return home.journal if home.journal.exists() else home.path
