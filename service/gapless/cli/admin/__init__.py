"""`gapless admin`: each command is one call of the admin API, with options made from its request type."""

import argparse
import os
import pwd
from pathlib import Path

from gapless.cli.admin import actions, failover, options, output
from gapless.cli.admin.commands import COMMANDS, GROUPS
from gapless.config.home import ADMIN_TOKEN_FILE, READ_TOKEN_FILE, Home
from gapless.roles.admin.client import client_of

TOKEN_VARIABLE = "GAPLESS_TOKEN_FILE"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    levels = {"": parser.add_subparsers(required=True, metavar="COMMAND")}
    for command in COMMANDS:
        group, _, word = command.words.rpartition(" ")
        if group not in levels:
            group_parser = levels[""].add_parser(group, help=GROUPS[group], description=GROUPS[group])
            levels[group] = group_parser.add_subparsers(required=True, metavar="COMMAND")
        leaf = levels[group].add_parser(word, help=command.summary, description=command.summary)
        options.add(leaf, command)
        leaf.add_argument("--token-file", metavar="FILE", help=f"holds your own token; or set {TOKEN_VARIABLE}")
        leaf.set_defaults(admin_command=command)
    leaf = levels[""].add_parser("failover", help=failover.SUMMARY, description=failover.SUMMARY)
    failover.configure(leaf)
    leaf.set_defaults(run=failover.run)


def run(arguments: argparse.Namespace) -> None:
    command, home = arguments.admin_command, Home(arguments.directory)
    reads_only = command.method == "GET" and not os.access(home.path / ADMIN_TOKEN_FILE, os.R_OK)
    token_file = arguments.token_file or os.environ.get(TOKEN_VARIABLE)
    token_file = os.path.abspath(token_file) if token_file else READ_TOKEN_FILE if reads_only else ADMIN_TOKEN_FILE
    client = client_of(home, _os_user(), token_file)
    path, values = options.path(command, arguments), options.values(command, arguments)
    call = actions.Call(client, command.method, path, values, home.settings.partitions)
    answer = command.action(call, arguments)
    if answer is None:
        return
    if arguments.json:
        output.print_json(answer)
    else:
        print(command.show(answer))


def _os_user() -> str:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"uid {os.getuid()}"
    return (f"{os.environ['SUDO_USER']} as {user}" if os.environ.get("SUDO_USER") else user)[:64]
