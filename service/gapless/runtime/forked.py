"""Serialises a large state in a child process, whose copy of memory stands still while the role goes on."""

import asyncio
import gc
import os
import warnings
from collections.abc import Callable
from typing import NoReturn

from gapless.errors import Refusal

INLINE_ITEMS = 20_000  # orders and the like; this many take a few milliseconds
NICENESS = 10


async def serialize(dump: Callable[[], bytes], items: int) -> bytes:
    """`dump` sees the state as it is at the call. It must take no lock and use no file."""
    if items <= INLINE_ITEMS:
        return dump()
    reading, writing = os.pipe()
    try:
        # The warning is about locks that other threads hold, and the child takes none.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
    except OSError:  # no memory for a copy
        os.close(reading)
        os.close(writing)
        return dump()
    if pid == 0:
        _run_child(dump, writing)
    os.close(writing)
    # Shielded, because only this thread closes the pipe and reaps the child.
    return await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, _collect, pid, reading))


def _run_child(dump: Callable[[], bytes], pipe: int) -> NoReturn:
    try:
        gc.disable()
        # Inherited sockets and file locks would outlive a role that is killed meanwhile.
        os.closerange(0, pipe)
        os.closerange(pipe + 1, os.sysconf("SC_OPEN_MAX"))
        os.nice(NICENESS)
        with open(pipe, "wb") as out:
            out.write(dump())
        os._exit(0)
    finally:
        os._exit(1)


def _collect(pid: int, pipe: int) -> bytes:
    with open(pipe, "rb", buffering=0) as source:
        data = source.readall()
    if status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]):
        raise Refusal(f"the process that wrote a snapshot ended with status {status}; is memory short?")
    return data
