"""A command's arguments: the names in its path, and the fields of its request type."""

import argparse
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec import inspect

from gapless.cli.admin import actions
from gapless.cli.admin.commands import Command

NOT_OPTIONS = ("password", "limit", "wait_ms")
PATH_NAME = re.compile(r"{(\w+)}")


def add(parser: argparse.ArgumentParser, command: Command) -> None:
    for name in PATH_NAME.findall(command.path):
        parser.add_argument(name, metavar=name.upper())
    for field in _fields(command):
        _add_field(parser, field)
    if command.action is actions.with_password:
        source = parser.add_mutually_exclusive_group()
        source.add_argument("--password-stdin", action="store_true", help="read the password there, instead of asking")
        if command.method == "POST":
            source.add_argument("--no-password", action="store_true", help="your own account service has it")
    elif command.action is actions.load:
        parser.add_argument("file", type=Path, metavar="FILE")
    elif command.action is actions.history:
        parser.add_argument("--follow", action="store_true", help="go on with what happens next")
    parser.add_argument("--json", action="store_true", help="print JSON")


def path(command: Command, arguments: argparse.Namespace) -> str:
    return PATH_NAME.sub(lambda name: quote(getattr(arguments, name[1]), safe="", errors="replace"), command.path)


def values(command: Command, arguments: argparse.Namespace) -> dict[str, Any]:
    given = {field.name: getattr(arguments, field.name) for field in _fields(command)}
    return {name: value for name, value in given.items() if value is not None} | dict(command.fixed)


def _fields(command: Command) -> list[inspect.Field]:
    fields = () if command.takes is None else getattr(inspect.type_info(command.takes), "fields", ())
    return [field for field in fields if field.name not in NOT_OPTIONS and field.name not in command.fixed]


def _add_field(parser: argparse.ArgumentParser, field: inspect.Field) -> None:
    kind = field.type.types[0] if isinstance(field.type, inspect.UnionType) else field.type
    how: dict[str, Any] = {}
    if isinstance(kind, inspect.Metadata):
        how["help"] = (kind.extra_json_schema or {})["description"].replace("%", "%%")
        kind = kind.type
    if isinstance(kind, inspect.BoolType):
        how |= {"action": "store_true" if field.default is False else argparse.BooleanOptionalAction, "default": None}
    elif isinstance(kind, inspect.IntType):
        how["type"] = int
    elif isinstance(kind, inspect.LiteralType):
        how["choices"] = kind.values
    elif isinstance(kind, inspect.CollectionType):
        how |= {"nargs": "*", "metavar": "NAME"}
    if field.required:
        parser.add_argument(field.name, metavar=None if "choices" in how else field.name.upper(), **how)
    else:
        parser.add_argument("--" + field.name.replace("_", "-"), **how)
