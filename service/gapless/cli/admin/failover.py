"""`gapless admin DIR failover`. It does not use the API, because a hand-over ends the process that would answer."""

import argparse
import sys

from gapless.cli.admin import output
from gapless.config.home import Home

SUMMARY = "make a cluster's leader hand over to its standby"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--partition", type=int, default=0, metavar="N", help="which one, if there are several")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> None:
    import asyncio

    from gapless.cluster.operator import fail_over, find_standby

    home = Home(arguments.directory, partition=arguments.partition)
    leader = asyncio.run(fail_over(home))
    # Wait for a standby: the operator may stop a host next, and only the new leader has the whole journal.
    standby = asyncio.run(find_standby(home))
    if arguments.json:
        output.print_json({"partition": arguments.partition, "leader": leader.name, "standby": standby})
    else:
        print(f"{leader.name} leads")
    if not standby:
        print("no standby is in sync yet, so do not stop the leader; see `gapless status`", file=sys.stderr)
