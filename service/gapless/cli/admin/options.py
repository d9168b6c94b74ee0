"""A command's arguments: the names in its path, and the fields of its request type."""

import argparse
import re
from typing import Any
from urllib.parse import quote

from msgspec import inspect

from gapless.cli.admin.commands import Command

NOT_OPTIONS = ("password", "limit", "wait_ms")
PATH_NAME = re.compile(r"{(\w+)}")


class _Once(argparse.Action):
    """Refuses an option that is given twice. argparse would silently keep the last value."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, _: Any = None
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            raise argparse.ArgumentError(self, "is given twice; give it once")
        setattr(namespace, self.dest, value)


def add(parser: argparse.ArgumentParser, command: Command) -> None:
    for name in PATH_NAME.findall(command.path):
        parser.add_argument(name, metavar=name.upper())
    for field in _fields(command):
        _add_field(parser, field)
    command.add_options(parser)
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
    how: dict[str, Any] = {"action": _Once}
    if isinstance(kind, inspect.Metadata):
        how["help"] = (kind.extra_json_schema or {})["description"].replace("%", "%%")
        kind = kind.type
    if isinstance(kind, inspect.BoolType):
        how |= {"action": "store_true" if field.default is False else argparse.BooleanOptionalAction, "default": None}
    elif isinstance(kind, inspect.IntType):
        how["type"] = int
    elif isinstance(kind, inspect.FloatType):
        how["type"] = float
    elif isinstance(kind, inspect.LiteralType):
        how["choices"] = kind.values
    elif isinstance(kind, inspect.CollectionType):
        how |= {"nargs": "*", "metavar": "NAME"}
    if field.required:
        how.setdefault("metavar", None if "choices" in how else field.name.upper())
        parser.add_argument(field.name, **how)
    else:
        parser.add_argument("--" + field.name.replace("_", "-"), **how)
