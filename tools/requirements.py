"""Prints the project's dependencies and those of the named extras, so pip need not compile to learn them."""

import argparse
import tomllib
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("extras", nargs="*")
parser.add_argument("--oldest", action="store_true", help="pin each dependency to its declared minimum")
arguments = parser.parse_args()

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
needed = [line.replace(">=", "==") if arguments.oldest else line for line in project["dependencies"]]
extras = [line for extra in arguments.extras for line in project["optional-dependencies"][extra]]
print("\n".join(needed + extras))
