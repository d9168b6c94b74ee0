import argparse
import time
from pathlib import Path

from gapless.config.home import Home
from gapless.errors import Refusal
from gapless.tools.diagnosis import probe

RETRY_S = 0.1


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("roles", nargs="*", metavar="ROLE", help="default: every role that `gapless up` runs")
    parser.add_argument("--wait", type=float, default=0, metavar="SECONDS", help="give the roles so long to get ready")


def run(arguments: argparse.Namespace) -> int:
    home = Home(arguments.directory)
    settings = home.settings
    for role in arguments.roles:
        if not hasattr(getattr(settings, role, None), "metrics"):
            raise Refusal(f"there is no role {role!r}; allowed: {', '.join(probe.expected_roles(settings))}")
    places = probe.places(home, arguments.roles or probe.expected_roles(settings))
    deadline_s = time.monotonic() + arguments.wait
    while True:
        states = {
            probe.label(role, each.partition, settings.partitions): probe.state(each.settings, role)
            for each, role in places
        }
        are_ready = all(state == "ready" for state, _ in states.values())
        if are_ready or time.monotonic() >= deadline_s:
            break
        time.sleep(RETRY_S)
    for role, (state, reason) in states.items():
        print(f"{role}: {state}" + (f" ({reason})" if reason else ""))
    return 0 if are_ready else 1
