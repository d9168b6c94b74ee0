"""Runs `gapless prune` in a process of its own, since folding a day would hold up re-requests here."""

import asyncio
import sys

from gapless.config.home import Home
from gapless.journal.pruning import KEPT_DAYS
from gapless.runtime.log import log


async def run(home: Home) -> bool:
    """Whether all is gone that the setting lets go. A failure is logged, and trading goes on."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "gapless", "prune", str(home.path), "--partition", str(home.partition)),
        *(() if home.archive else ("--delete",)),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        outcome = (await process.communicate())[0].decode(errors="replace").strip()
    finally:
        if process.returncode is None:
            process.terminate()
    if process.returncode:
        log.error("cannot prune the journal", cause=outcome)
        return False
    log.info("pruned", outcome=outcome)
    return outcome.endswith(KEPT_DAYS)
