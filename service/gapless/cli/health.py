import argparse
from pathlib import Path

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.tools.diagnosis import probe


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("roles", nargs="*", metavar="ROLE", help="default: every role that `gapless up` runs")


def run(arguments: argparse.Namespace) -> int:
    home = Home(arguments.directory)
    settings = home.settings
    for role in arguments.roles:
        if not hasattr(getattr(settings, role, None), "metrics"):
            raise Refusal(f"there is no role {role!r}; allowed: {', '.join(probe.expected_roles(settings))}")
    states = {
        probe.label(role, each.partition, settings.partitions): probe.state(each.settings, role)
        for each, role in probe.places(home, arguments.roles or probe.expected_roles(settings))
    }
    for role, (state, reason) in states.items():
        print(f"{role}: {state}" + (f" ({reason})" if reason else ""))
    return 0 if all(state == "ready" for state, _ in states.values()) else 1
