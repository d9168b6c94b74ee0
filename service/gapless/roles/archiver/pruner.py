"""Runs `gapless prune` in a process of its own, since folding a day would hold up re-requests here."""

import asyncio
import sys

import msgspec

from gapless.config.home import Home
from gapless.journal.pruning import Pruned
from gapless.runtime.log import log


async def run(home: Home) -> bool:
    """Whether all is gone that the setting lets go. A failure is logged, and trading goes on."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "gapless", "prune", str(home.path), "--partition", str(home.partition)),
        "--json",
        *(() if home.archive else ("--delete",)),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()
    if process.returncode:
        log.error("cannot prune the journal", cause=errors.decode(errors="replace").strip())
        return False
    pruned = msgspec.json.decode(output, type=Pruned)
    log.info("pruned", **msgspec.structs.asdict(pruned))
    return pruned.is_complete
