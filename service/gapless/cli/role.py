"""Wires each role's process: which parts run in it under each topology, and whose leader it tracks.

A part is imported where it is chosen, so that a process loads only what it runs and restarts quickly.
"""

import argparse
from pathlib import Path

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.runtime import host
from gapless.runtime.role import Role, run_role


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    if parser.prog.split()[-1] in ("engine", "archiver", "admin-api", "feed"):
        parser.add_argument("--partition", type=int, default=0, metavar="N", help="which one, if there are several")
    parser.add_argument("--parent-socket", type=int, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> None:
    home = Home(arguments.directory, partition=getattr(arguments, "partition", 0))
    start = ROLES[arguments.command]
    if (cpu := home.settings.engine.cpu) >= 0:
        if arguments.command == "engine":
            host.take_cpu(cpu + home.partition)
        else:
            host.avoid_cpus(set(range(cpu, cpu + home.settings.partitions)))
    run_role(arguments.command, home, start, arguments.parent_socket)


async def _engine(role: Role) -> None:
    from gapless.roles.engine import shell

    if role.home.settings.ack == "standby":
        from gapless.roles.engine import clustered

        await clustered.start(role)
    elif role.home.settings.topology == "colocated":
        from gapless.roles.gateway.colocated_shell import ColocatedServer

        await shell.start(role, colocate=ColocatedServer)
    else:
        await shell.start(role)


async def _archiver(role: Role) -> None:
    from gapless.roles.archiver import shell

    await shell.start(role)
    if not role.home.settings.accounts.built_in and role.home.partition == 0:
        _track_leaders([role])  # a standby copies the web keys' secrets


async def _admin_api(role: Role) -> None:
    from gapless.roles.admin import shell

    if role.home.partition == 0:
        _track_leaders(role.each_partition()[1:])  # the admin API calls the other partitions
    await shell.start(role)


async def _gateway(role: Role) -> None:
    from gapless.roles.gateway import shell

    if role.home.settings.topology == "colocated":
        raise Refusal("the topology is colocated, so `gapless engine` runs the gateway too")
    _track_leaders(role.each_partition())
    await shell.start(role)


async def _accounts(role: Role) -> None:
    from gapless.roles.accounts import shell

    _track_leaders(role.each_partition())
    await shell.start(role)


async def _feed(role: Role) -> None:
    from gapless.roles.feed import shell

    _track_leaders([role])
    await shell.start(role)


async def _view(role: Role) -> None:
    from gapless.roles.view import shell

    await shell.start(role)


async def _web(role: Role) -> None:
    from gapless.roles.web import shell

    _track_leaders(role.each_partition())
    await shell.start(role)


def _track_leaders(partitions: list[Role]) -> None:
    for role in partitions:
        if role.home.settings.cluster.etcd:
            from gapless.cluster.tracking import track_leader

            role.spawn(track_leader(role.home))


ROLES = {
    "engine": _engine,
    "archiver": _archiver,
    "admin-api": _admin_api,
    "gateway": _gateway,
    "accounts": _accounts,
    "feed": _feed,
    "view": _view,
    "web": _web,
}
