"""The admin API's process."""

import asyncio
import functools
import importlib
import socket

from gapless.config.home import ADMIN_TOKEN_FILE, READ_TOKEN_FILE
from gapless.errors import Refusal
from gapless.history.worker import Worker
from gapless.journal import storage
from gapless.journal.disk import Directory
from gapless.journal.history import History
from gapless.journal.history_loading import load_history
from gapless.roles.admin import seeding
from gapless.roles.admin.role_context import RoleContext
from gapless.roles.admin.tokens import Tokens
from gapless.runtime import link_tls
from gapless.runtime.limiter import ConnectionLimiter
from gapless.runtime.origins import OriginPolicy
from gapless.runtime.role import BACKLOG, Role

LOCK_PATIENCE_S = 20.0
FOLLOW_S = 0.1  # seldom, since waking takes a core from the order path; each request catches up by itself
ELECTION_POLL_S = 0.02
SCHEDULE_POLL_S = 0.1


async def start(role: Role) -> None:
    disk = Directory(role.home.journal, direct=role.home.settings.is_durable())
    disk.lock("admin", LOCK_PATIENCE_S)  # the last engine's admin process may still have the port
    history = (await load_history(disk))[0]
    history.catch_up()
    role.every(FOLLOW_S, history.catch_up)
    indexer = Worker(role.home, history.ledger)
    history.handover, history.builds_orders = indexer.handover, False
    role.spawn(indexer.follow())
    if role.home.settings.ack == "standby":
        role.spawn(_start_once_leading(role, history, indexer))
    else:
        await _start_serving(role, history, indexer)


async def _start_once_leading(role: Role, history: History, indexer: Worker) -> None:
    while not history.marks[storage.LEADING]:
        await asyncio.sleep(ELECTION_POLL_S)
    await _start_serving(role, history, indexer)


async def _start_serving(role: Role, history: History, indexer: Worker) -> None:
    context = RoleContext(role, history, indexer)
    if role.home.partition == 0:
        await _start_api(role, context)
        return
    from gapless.roles.admin.partitions import server

    await context.engine.open()
    await _start_schedule(role, context)
    await server.serve(role, context)


async def _start_api(role: Role, context: RoleContext) -> None:
    settings = context.settings.admin
    tokens = role.home.credential(ADMIN_TOKEN_FILE), role.home.credential(READ_TOKEN_FILE)
    if tokens[0] == tokens[1]:
        raise Refusal(f"{READ_TOKEN_FILE} is the same as {ADMIN_TOKEN_FILE}; fill it with other random characters")
    # With no certificate of its own it takes plain HTTP, and TLS with the roles' one. The token names the caller.
    tls = role.tls(settings.tls_certificate, settings.tls_key) or functools.partial(
        link_tls.context, role.home.secret, is_server=True, is_mutual=False
    )
    origins = OriginPolicy(role.home.settings, settings.listen, settings.tls_name)
    limiter = ConnectionLimiter("admin", settings.max_anonymous, settings.auth_timeout_ms / 1000)
    with role.binding(settings.listen) as address:
        listener = role.on_stop.enter_context(socket.create_server(address, backlog=BACKLOG))
    await context.engine.open()
    plan = await seeding.seed(context)
    await _start_schedule(role, context)
    run = context.run
    if context.settings.partitions > 1:
        from gapless.roles.admin.partitions.router import PartitionRouter

        run = PartitionRouter(role, context).run

    async def serve() -> None:
        # Importing aiohttp takes longer than the rest of the start. Early callers wait in the listener's backlog.
        http = await asyncio.to_thread(importlib.import_module, "gapless.roles.admin.api.http")
        await seeding.explain(context, plan)
        callers, marks = Tokens(context.history.ledger, *tokens), context.history.marks
        await limiter.serve(listener, await http.protocol_factory(run, limiter, origins, callers, marks), tls)

    role.spawn(serve())


async def _start_schedule(role: Role, context: RoleContext) -> None:
    async def keep_schedule() -> None:
        while True:
            await asyncio.sleep(SCHEDULE_POLL_S - context.now_s() % SCHEDULE_POLL_S + 0.001)
            await context.follow_schedule()

    if context.scheduler.calendar.is_used():
        await context.follow_schedule()
        role.spawn(keep_schedule())
