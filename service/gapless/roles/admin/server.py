"""Starts the operator's side inside the archiver."""

import asyncio
import importlib
import socket

from gapless.config.home import ADMIN_TOKEN_FILE, READ_TOKEN_FILE
from gapless.errors import Refusal
from gapless.roles.admin.office import Office
from gapless.roles.admin.schedule import Scheduler
from gapless.roles.admin.seeding import explain, seed
from gapless.roles.archiver.history import History
from gapless.rpc import calls as rpc
from gapless.runtime.role import BACKLOG, Role
from gapless.runtime.strangers import Door


async def start(role: Role, history: History, calls: dict[str, rpc.Handler]) -> None:
    """`calls` are the archiver's, to which a partition other than 0 adds its own."""
    if role.home.partition:
        from gapless.roles.admin import member

        office = Office(role, history)
        await office.desk.open()
        await member.serve(office, await _keep_schedule(role, office), calls)
    else:
        await _start_api(role, history)


async def _keep_schedule(role: Role, office: Office) -> Scheduler:
    scheduler = Scheduler(office)
    if office.timetable.offsets:
        await scheduler.catch_up()
        role.spawn(scheduler.run())
    return scheduler


async def _start_api(role: Role, history: History) -> None:
    settings = role.home.settings.admin
    tokens = role.home.credential(ADMIN_TOKEN_FILE), role.home.credential(READ_TOKEN_FILE)
    if tokens[0] == tokens[1]:
        raise Refusal(f"{READ_TOKEN_FILE} is the same as {ADMIN_TOKEN_FILE}; fill it with other random characters")
    tls = role.tls(settings.tls_certificate, settings.tls_key)
    door = Door("admin", settings.max_anonymous, settings.auth_timeout_ms / 1000)
    with role.binding(settings.listen) as address:
        listener = role.on_stop.enter_context(socket.create_server(address, backlog=BACKLOG))
    office = Office(role, history)
    await office.desk.open()
    plan = await seed(office)
    await _keep_schedule(role, office)
    run = office.run
    if office.settings.partitions > 1:
        from gapless.roles.admin.front import Front

        run = Front(role, office).run

    async def serve() -> None:
        # Importing aiohttp takes longer than the rest of the start. Early callers wait in the listener's backlog.
        http = await asyncio.to_thread(importlib.import_module, "gapless.roles.admin.http")
        await explain(office, plan)
        await door.serve(listener, await http.protocol_factory(run, door, *tokens), tls)

    role.spawn(serve())
