"""Finds the subcommand, and imports only that one."""

import argparse
import importlib
import os
import re
import sys

from gapless import __version__
from gapless.errors import Refusal
from gapless.runtime.log import log

# Subcommand: its module, and its line in the help
COMMANDS = {
    "demo": ("demo", "trade on a throw-away exchange, drop packets, and count the money"),
    "init": ("init", "create an exchange's directory"),
    "up": ("up", "run every role"),
    "admin": ("admin", "operate a running exchange: accounts, money, instruments, halts"),
    "engine": ("role", "run the engine, its archiver and the admin API"),
    "gateway": ("role", "run the gateway"),
    "accounts": ("role", "run the account service"),
    "feed": ("role", "run the public market data feed"),
    "view": ("role", "run the market view: a web page and its API"),
    "web": ("role", "run the web API for trading and market data"),
    "tail": ("tail", "print or record ITCH, from a feed or a file"),
    "loadgen": ("loadgen", "put load on a sandbox, check each reply, and reconcile the balances"),
    "promote": ("promote", "let a stopped engine of a cluster lead, when none can"),
    "status": ("status", "show each role's sequence and lag, the disk, and the connections"),
    "doctor": ("doctor", "check this host, and say what to change"),
    "health": ("health", "exit 0 only if the roles are ready"),
    "order": ("order", "place or cancel an order, or list an account's orders and balances"),
    "sandbox": ("sandbox", "run a throw-away exchange with funded accounts, for tests"),
    "conform": ("conform", "check an account service of your own"),
    "certificate": ("certificate", "write the roles' TLS certificate and key, for programs of your own"),
    "archiver": ("role", ""),
    "admin-api": ("role", ""),
    "audit": ("audit", "check that the journal is whole and the books balance"),
    "export": ("export", "write trades, transfers, orders or balances as CSV or JSON Lines"),
    "statement": ("statement", "write an account's opening balances, movements and closing balances"),
    "order-log": ("statement", "write every order event of a day, for a regulator"),
    "trace": ("trace", "tell one order's story"),
    "backup": ("backup", "copy an exchange, running or not"),
    "prune": ("prune", "archive or delete the journal's old segments"),
    "repair": ("repair", "mend a damaged journal from a backup, or cut it"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="gapless", description="An exchange that never loses a report or a cent.")
    parser.add_argument("--version", action="version", version=f"gapless {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        if summary:
            command = commands.add_parser(name, help=summary, description=summary)
        else:
            command = commands.add_parser(name)
        if sys.argv[1:2] == [name]:
            module = importlib.import_module(f"gapless.cli.{module_name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args()
    try:
        _refuse_address(str(getattr(arguments, "directory", "")))
        status = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except (Refusal, OSError) as error:
        log.flush()
        print(f"gapless {arguments.command}: {error}", file=sys.stderr)
        status = 1
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)


def _refuse_address(directory: str) -> None:
    if re.fullmatch(r"(https?:/+)?[^/]+:[0-9]+", directory) and not os.path.exists(directory):
        raise Refusal(f"{directory} is an address, and this command takes the exchange's directory; see --help")
