"""The processes of a sandbox's exchange."""

import asyncio
from collections.abc import Coroutine
from contextlib import ExitStack
from typing import Any

from gapless.config.home import Home
from gapless.config.settings import roles_to_run
from gapless.runtime.child import Child
from gapless.sandbox.handle import LOG_FILE


class Roles:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._children: list[Child] = []
        self._supervisors: list[asyncio.Task[None]] = []
        self._files = ExitStack()

    def start(self) -> None:
        path = self._home.path
        log_file = self._files.enter_context((path / LOG_FILE).open("ab"))
        self._children = [Child(role, path, log_file) for role in roles_to_run(self._home.settings)]
        self._supervisors = [asyncio.create_task(child.keep_running()) for child in self._children]

    async def until_ready(self, *roles: str) -> None:
        """Those that are named, or else all."""
        for child in self._children:
            if child.role in roles or not roles:
                await child.ready.wait()

    async def outlast(self, work: Coroutine[Any, Any, None], timeout_s: float) -> bool:
        """Returns False if a role fails to start, or the time passes, before the work is done."""
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task, *self._supervisors], timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                task.result()
            return task.done()
        finally:
            task.cancel()

    async def stop(self, kill: bool = False) -> None:
        engine, *others = self._children
        await asyncio.gather(*(child.stop(kill) for child in others))
        await engine.stop(kill)
        for supervisor in self._supervisors:
            supervisor.cancel()
        await asyncio.gather(*self._supervisors, return_exceptions=True)
        self._files.close()
