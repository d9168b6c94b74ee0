import argparse
from pathlib import Path

import msgspec

from gapless.config.home import Home
from gapless.tools.diagnosis import checks


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    findings = checks.examine(Home(arguments.directory))
    if arguments.json:
        print(msgspec.json.encode(findings).decode())
    else:
        for name, finding in findings.items():
            print(f"{finding.verdict:<4}  {name:<14}  {finding.seen}")
            if finding.remedy:
                print(f"{'':<20}  -> {finding.remedy}")
    return 1 if any(finding.verdict == "fail" for finding in findings.values()) else 0
