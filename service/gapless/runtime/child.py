"""Runs a role as a child process, and starts it again when it dies."""

import asyncio
import contextlib
import os
import socket
import sys
import time
import weakref
from pathlib import Path
from typing import IO

from gapless.errors import Refusal
from gapless.runtime import host
from gapless.runtime.log import log

FIRST_PAUSE_S = 0.05
LAST_PAUSE_S = 5.0
STABLE_S = 10.0
STOP_TIMEOUT_S = 8.0
REAP_S = 0.5

_children: "weakref.WeakSet[Child]" = weakref.WeakSet()


class Child:
    """The child holds one end of a socket pair, so it notices if this process is killed."""

    def __init__(self, role: str, directory: Path, log_file: IO[bytes] | None = None, partition: int = 0) -> None:
        self.role = role
        self.ready = asyncio.Event()  # it has worked at least once
        self.spawned = asyncio.Event()
        self.restarts = 0
        self._arguments = [role, str(directory), *(["--partition", str(partition)] if partition else [])]
        self._log_file = log_file
        self._process: asyncio.subprocess.Process | None = None
        self._stopping = False
        self._spawning = False
        _children.add(self)

    async def keep_running(self) -> None:
        """Raises a Refusal if it fails before it ever worked."""
        pause_s = FIRST_PAUSE_S
        while not self._stopping:
            started_s = time.monotonic()
            status = await self._run_once()
            if self._stopping:
                return
            if status > 0 and not self.ready.is_set():
                raise Refusal(f"the {self.role} could not start; its reason is above")
            if not self.restarts:
                _reap_orphans()
            pause_s = FIRST_PAUSE_S if time.monotonic() - started_s > STABLE_S else pause_s
            log.warning("role ended; restarting it", child=self.role, status=status, pause_s=pause_s)
            await asyncio.sleep(pause_s)
            self.restarts += 1
            if status > 0:
                pause_s = min(2 * pause_s, LAST_PAUSE_S)

    async def stop(self, kill: bool = False) -> None:
        self._stopping = True
        if self._process is None or self._process.returncode is not None:
            return
        with contextlib.suppress(ProcessLookupError):
            self._process.kill() if kill else self._process.terminate()
            try:
                await asyncio.wait_for(self._process.wait(), STOP_TIMEOUT_S)
            except TimeoutError:
                self._process.kill()
                await self._process.wait()

    async def _run_once(self) -> int:
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()

        def on_ready() -> None:
            loop.remove_reader(ours)
            if ours.recv(1):
                self.ready.set()

        with ours:
            with theirs:
                self._spawning = True
                self._process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "gapless", *self._arguments),
                    *("--parent-socket", str(theirs.fileno())),
                    stdin=asyncio.subprocess.DEVNULL,
                    stdout=self._log_file,
                    stderr=self._log_file,
                    pass_fds=[theirs.fileno()],
                    # Out of reach of the terminal's Ctrl-C, so that the parent decides the order of stopping.
                    start_new_session=True,
                )
            self._spawning = False
            self.spawned.set()
            loop.add_reader(ours, on_ready)
            try:
                return await self._process.wait()
            finally:
                loop.remove_reader(ours)


def _reap_orphans() -> None:
    """A container's process 1 inherits the children of a role that died. Each would stay a zombie."""
    if not any(child._spawning for child in _children):  # or one that ends at once would pass for an orphan
        own = {child._process.pid for child in _children if child._process is not None}
        while (pid := host.ended_child()) and pid not in own:
            os.waitpid(pid, 0)
    asyncio.get_running_loop().call_later(REAP_S, _reap_orphans)
