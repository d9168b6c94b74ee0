"""`gapless admin DIR failover` is no call of the API, whose process a hand-over ends before it could answer."""

import argparse

from gapless.cli.admin import output
from gapless.config.home import Home

SUMMARY = "make a cluster's leader hand over to its standby"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--partition", type=int, default=0, metavar="N", help="which one, if there are several")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> None:
    import asyncio

    from gapless.cluster.operator import fail_over

    leader = asyncio.run(fail_over(Home(arguments.directory, partition=arguments.partition)))
    if arguments.json:
        output.print_json({"partition": arguments.partition, "leader": leader.name})
    else:
        print(f"{leader.name} leads")
