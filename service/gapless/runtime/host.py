"""Every call that differs between Linux and macOS."""

import contextlib
import ctypes
import errno
import fcntl
import os
import platform
import resource
import socket
import struct
import subprocess
import sys
from pathlib import Path

from gapless.errors import Refusal

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT = 1, 2, 4
HEAP_PIECE_BYTES, HEAP_PIECES = 4 << 20, 6
SO_MEMINFO = 55
UDP_SEGMENT, UDP_GRO = 103, 104
MEMINFO_FIELDS = 9  # the last one counts drops
SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # neither Python nor an older glibc has this call
SCHED_ATTR, SCHED_FLAG_KEEP_POLICY = struct.Struct("IIQiIQQQ"), 8
USUAL_SLICE = 0
SHORT_SLICE_NS = 600_000  # just under the shortest that Linux gives by itself
OPEN_FILES = 65_536
UDP_BUFFER_BYTES = 4 << 20  # the system may grant less

if sys.platform == "linux":
    LOOPBACK_DATAGRAM_BYTES = 60_000
    DIRECT = os.O_DIRECT

    def send_run(udp: socket.socket, datagrams: list[bytes], target: tuple[str, int]) -> None:
        """Sends them in one call. All but the last must have one size. Not every route allows it."""
        size = len(datagrams[0]).to_bytes(2, sys.byteorder)
        udp.sendmsg(datagrams, [(socket.SOL_UDP, UDP_SEGMENT, size)], 0, target)

    def receive_runs(udp: socket.socket, is_on: bool) -> None:
        """Lets one read give several datagrams, with their size as its only ancillary data."""
        with contextlib.suppress(OSError):
            udp.setsockopt(socket.SOL_UDP, UDP_GRO, is_on)

    def sync_data(descriptor: int) -> None:
        os.fdatasync(descriptor)

    def drop_cached(descriptor: int, size: int) -> None:
        """Frees the clean pages of a file's first bytes."""
        os.posix_fadvise(descriptor, 0, size, os.POSIX_FADV_DONTNEED)

    def reserve(descriptor: int, size: int) -> bool:
        """Allocates a file's blocks without writing them; False if the system cannot."""
        os.posix_fallocate(descriptor, 0, size)
        return True

    def keep_freed_memory() -> None:
        """Otherwise glibc gives each large batch's buffers back, and the next batch faults them in again."""
        with contextlib.suppress(AttributeError):
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(M_MMAP_THRESHOLD, 8 << 20)
            mallopt(M_TRIM_THRESHOLD, 32 << 20)

    def touch_heap() -> None:
        """Takes the page faults of the batches' buffers now. `keep_freed_memory` keeps the pages."""
        [b"\1" * HEAP_PIECE_BYTES for _ in range(HEAP_PIECES)]

    def lock_memory() -> None:
        """Each page stays from its first use. Under a limit an allocation in mid-day could fail, so none may apply."""
        _, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard if hard == resource.RLIM_INFINITY else 0, hard))
        if ctypes.CDLL(None).mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT):
            raise Refusal("lock_memory needs `ulimit -l unlimited` or CAP_IPC_LOCK; grant one, or set it to false")

    def ask_for_slices(slice_ns: int) -> None:
        """From Linux 6.12, a thread that wakes need not wait for one with a longer slice. Its share stays."""
        if call := SCHED_SETATTR.get(platform.machine()):
            niceness = os.getpriority(os.PRIO_PROCESS, 0)
            wish = SCHED_ATTR.pack(SCHED_ATTR.size, 0, SCHED_FLAG_KEEP_POLICY, niceness, 0, slice_ns, 0, 0)
            ctypes.CDLL(None).syscall(call, 0, wish, 0)

    def ended_child() -> int:
        """The id of a child process that nobody has waited for, or 0. It stays so."""
        with contextlib.suppress(ChildProcessError):
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return ended.si_pid if ended else 0
        return 0

    def boot_id() -> str:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def socket_drops(receiver: socket.socket) -> int:
        return memoryview(receiver.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 4 * MEMINFO_FIELDS)).cast("I")[-1]

    def take_cpu(cpu: int) -> None:
        try:
            os.sched_setaffinity(0, {cpu})
        except OSError:
            raise Refusal(f"engine.cpu is {cpu}; allowed here: {sorted(os.sched_getaffinity(0))}") from None

    def avoid_cpus(cpus: set[int]) -> None:
        # A child of the engine inherits only the engine's core, so it must ask for the others.
        others = os.sched_getaffinity(0) - cpus or set(range(os.cpu_count() or 1)) - cpus
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, others)

    def usable_cpus() -> set[int]:
        return os.sched_getaffinity(0)

    def isolated_cpus() -> set[int]:
        spans = [span.split("-") for span in _cpu_fact("isolated").split(",") if span]
        return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}

    def cpu_governor(cpu: int) -> str:
        return _cpu_fact(f"cpu{cpu}/cpufreq/scaling_governor")

    def _cpu_fact(name: str) -> str:
        path = Path("/sys/devices/system/cpu", name)
        return path.read_text().strip() if path.exists() else ""

    def buffer_bytes(udp: socket.socket, option: int) -> int:
        # Linux reports double, for its own bookkeeping.
        return udp.getsockopt(socket.SOL_SOCKET, option) // 2

    def buffer_sysctl(size: int) -> str:
        return f"sysctl -w net.core.rmem_max={size} net.core.wmem_max={size}"

    def file_system(path: Path) -> str:
        device = path.stat().st_dev
        mounts = [line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines()]
        number = f"{os.major(device)}:{os.minor(device)}"
        return next((mount[mount.index("-") + 1] for mount in mounts if mount[2] == number), "")

else:
    LOOPBACK_DATAGRAM_BYTES = 8_192
    DIRECT = 0

    def send_run(udp: socket.socket, datagrams: list[bytes], target: tuple[str, int]) -> None:
        raise OSError(errno.ENOPROTOOPT, "only Linux sends several datagrams in one call")

    def receive_runs(udp: socket.socket, is_on: bool) -> None:
        pass

    def sync_data(descriptor: int) -> None:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)

    def drop_cached(descriptor: int, size: int) -> None:
        pass

    def reserve(descriptor: int, size: int) -> bool:
        return False

    def keep_freed_memory() -> None:
        """This allocator has no such setting."""

    def touch_heap() -> None:
        """This allocator would give the pages back."""

    def lock_memory() -> None:
        raise Refusal("lock_memory needs Linux; set it to false")

    def ask_for_slices(slice_ns: int) -> None:
        """This scheduler takes no such wish."""

    def ended_child() -> int:
        """Here an orphan always goes to launchd."""
        return 0

    def boot_id() -> str:
        return subprocess.check_output(["sysctl", "-n", "kern.bootsessionuuid"], text=True).strip()

    def socket_drops(receiver: socket.socket) -> int:
        return 0

    def take_cpu(cpu: int) -> None:
        raise Refusal("engine.cpu needs Linux; set it to -1")

    def avoid_cpus(cpus: set[int]) -> None:
        """The engine has refused the setting."""

    def usable_cpus() -> set[int]:
        return set(range(os.cpu_count() or 1))

    def isolated_cpus() -> set[int]:
        return set()

    def cpu_governor(cpu: int) -> str:
        return ""

    def buffer_bytes(udp: socket.socket, option: int) -> int:
        return udp.getsockopt(socket.SOL_SOCKET, option)

    def buffer_sysctl(size: int) -> str:
        return f"sysctl -w kern.ipc.maxsockbuf={2 * size}"

    def file_system(path: Path) -> str:
        return ""


def granted_udp_buffers() -> tuple[int, int]:
    """What a socket gets to receive and to send, if it asks for UDP_BUFFER_BYTES."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            udp.setsockopt(socket.SOL_SOCKET, option, UDP_BUFFER_BYTES)
        return buffer_bytes(udp, socket.SO_RCVBUF), buffer_bytes(udp, socket.SO_SNDBUF)


def allow_many_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def try_lock(descriptor: int) -> bool:
    """The lock lasts until the descriptor is closed, or the process ends."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
