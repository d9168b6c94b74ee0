"""Reads gapless.toml and the environment, and explains what is wrong with them."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import inspect

from gapless.config.settings import Settings
from gapless.errors import Refusal

PREFIX = "GAPLESS_"


def load(path: Path, environment: Mapping[str, str]) -> Settings:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise Refusal(f"{path} does not exist; create it with `gapless init {path.parent}`") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Refusal(f"{path} is not TOML in UTF-8: {error}") from None
    # Settings that go together may come from several variables, so only the whole must hold.
    # A fault of the whole is blamed on whatever first brought it.
    origins = {fault_in(document): str(path)}
    for name, value in environment.items():
        section, _, key = name.removeprefix(PREFIX).lower().partition("__")
        # Other programs put GAPLESS_ names in the environment too, so an unknown plain one is not ours.
        if name.startswith(PREFIX) and (key or section in Settings.__struct_fields__):
            if key and isinstance(table := document.setdefault(section, {}), dict):
                table[key] = value
            else:
                document[section] = {key: value} if key else value
            origins.setdefault(fault_in(document), f"{name}={value}")
    if fault := fault_in(document):
        raise Refusal(f"{origins[fault]}: {fault}")
    settings = msgspec.convert(document, Settings, strict=False)
    if (settings.ack == "standby") != bool(settings.cluster.etcd):
        raise Refusal('ack = "standby" and cluster.etcd go together; set both, or neither')
    if settings.partitions > 1 and (settings.ack == "memory" or settings.topology != "split"):
        raise Refusal(
            'several partitions need topology = "split", and refuse ack = "memory": '
            "one could lose a sale whose proceeds another has spent"
        )
    if settings.ack == "standby" and settings.topology != "split":
        raise Refusal('ack = "standby" needs topology = "split", so that clients outlive the engine')
    return settings


def allowed(kind: inspect.Type) -> str:
    """What a setting of this type may be, in words."""
    match kind:
        case inspect.Metadata():
            return "; ".join(filter(None, [(kind.extra_json_schema or {}).get("description"), allowed(kind.type)]))
        case inspect.UnionType(types=types):
            return "; ".join(filter(None, map(allowed, types)))
        case inspect.LiteralType(values=values):
            return "allowed: " + ", ".join(map(str, values))
        case inspect.BoolType():
            return "allowed: true, false"
        case inspect.IntType(ge=int(least), le=int(most)):
            return f"allowed: {least} to {most}"
        case inspect.StructType(fields=fields):
            return "allowed: " + ", ".join(field.encode_name for field in fields)
    return ""


def fault_in(document: dict[str, Any]) -> str:
    try:
        settings = msgspec.convert(document, Settings, strict=False)
    except msgspec.ValidationError as error:
        return explain(str(error))
    try:
        ZoneInfo(settings.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return "timezone is unknown; allowed: names such as UTC or America/New_York"
    return ""


def explain(message: str, root: type = Settings) -> str:
    problem, _, place = message.partition(" - at `$.")
    place = place.rstrip("`")
    if "allowed:" in problem:
        return f"{place}.{problem}"
    kind = inspect.type_info(root)
    for step in re.findall(r"\w+|\[\d+\]", place):
        kind = kind.type if isinstance(kind, inspect.Metadata) else kind
        if isinstance(kind, inspect.StructType):
            kind = next(field.type for field in kind.fields if field.encode_name == step)
        elif isinstance(kind, inspect.CollectionType):
            kind = kind.item_type
    problem = re.sub(r"Expected `str` matching regex.*", "Malformed", problem).replace("Object contains u", "U")
    return f"{place or 'top level'}: {problem} ({allowed(kind)})".removesuffix(" ()")
