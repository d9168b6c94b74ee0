"""How a command makes its call. Each returns the answer to print, or None if it has printed already."""

import itertools
import json
import secrets
import shlex
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from gapless.cli.admin import output
from gapless.cli.password import read_password
from gapless.errors import Refusal
from gapless.roles.admin.api import past
from gapless.roles.admin.api.requests import MAX_FILE_BYTES, MAX_PAGE
from gapless.roles.admin.client import AdminClient
from gapless.roles.admin.errors import UnavailableError, UnknownOutcomeError

FOLLOW_WAIT_MS = 20_000
TURN_WAIT_MS = 100  # when following several partitions
RECONNECT_S = 1.0


class Call(NamedTuple):
    client: AdminClient
    method: str
    path: str
    values: dict[str, Any]
    partitions: int

    def make(self, **more: Any) -> Any:
        if self.method == "GET":
            return self.client.call("GET", self.url(**more))
        return self.client.call(self.method, self.path, self.values | more)

    def url(self, **more: Any) -> str:
        return f"{self.path}?{urlencode(self.values | more, errors='replace')}".removesuffix("?")


def plain(call: Call, _: Namespace) -> Any:
    return call.make()


def edit(call: Call, _: Namespace) -> Any:
    if not call.values:
        raise Refusal("nothing to change; --help lists the options")
    return call.make()


def password_options(parser: ArgumentParser, is_optional: bool = False) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--password-stdin", action="store_true", help="read the password there, instead of asking")
    if is_optional:
        source.add_argument("--no-password", action="store_true", help="your own account service has it")


def with_password(call: Call, arguments: Namespace) -> Any:
    if getattr(arguments, "no_password", False):
        return call.make()
    return call.make(password=read_password(arguments.password_stdin))


def account_argument(parser: ArgumentParser) -> None:
    parser.add_argument("account", nargs="?", metavar="NAME", help="only this account's")


def every_page_of_account(call: Call, arguments: Namespace) -> Any:
    values = {} if arguments.account is None else {"account": arguments.account}
    return every_page(call._replace(values=values), arguments)


def transfer(call: Call, _: Namespace) -> Any:
    transfer_id = call.values.get("id", secrets.token_hex(16))
    advice = f"repeat it with --id {shlex.quote(transfer_id)}, and it applies once"
    try:
        return call.make(id=transfer_id)
    except UnknownOutcomeError as error:
        raise Refusal(f"{error}: {advice}") from None
    except KeyboardInterrupt:
        print(f"interrupted, so the outcome is unknown: {advice}", file=sys.stderr)
        raise


def load_options(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def load(call: Call, arguments: Namespace) -> Any:
    with arguments.file.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Refusal(f"{arguments.file} has more than {MAX_FILE_BYTES:,} bytes; split it")
    if sys.stderr.isatty():
        print(f"checking and loading {len(data.splitlines()):,} lines...", file=sys.stderr)
    return call.client.call(call.method, call.url(), data)


def every_page(call: Call, _: Namespace) -> Any:
    page = call.make(limit=MAX_PAGE)
    items = page[key := call.path.rpartition("/")[2]]
    while page["next"] is not None:
        page = call.make(limit=MAX_PAGE, after=page["next"])
        items += page[key]
    return items


def search_options(parser: ArgumentParser) -> None:
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument("--limit", type=int, default=past.DEFAULT_PAGE, metavar="N", help="default: %(default)s")
    how_many.add_argument("--all", action="store_true", help="however many there are")


def search(call: Call, arguments: Namespace) -> Any:
    items: list[Any] = []
    while True:
        page = call.make(limit=past.MAX_PAGE if arguments.all else min(arguments.limit - len(items), past.MAX_PAGE))
        items += page["items"]
        if page["next"] is None:
            if page["pruned"]:
                print("earlier history was pruned, and is in no archive here", file=sys.stderr)
            return items
        if len(items) >= arguments.limit and not arguments.all:
            print(f"there may be more: add --before {page['next']}", file=sys.stderr)
            return items
        call.values["before"] = page["next"]


def history_options(parser: ArgumentParser) -> None:
    parser.add_argument("--follow", action="store_true", help="go on with what happens next")


def history(call: Call, arguments: Namespace) -> None:
    """One line for each item, up to the present or with --follow for ever."""
    if call.partitions == 1 or "partition" in call.values:
        readers = [_read(call, arguments, FOLLOW_WAIT_MS)]
    elif call.values.get("after") or "stream" in call.values:
        raise Refusal("each partition numbers its own history, so --after and --stream need --partition")
    else:
        calls = [call._replace(values=call.values | {"partition": number}) for number in range(call.partitions)]
        readers = [_read(one, arguments, TURN_WAIT_MS) for one in calls]
    # Partitions take turns, since following one never ends.
    for _ in zip(*readers, strict=True) if arguments.follow else itertools.chain(*readers):
        sys.stdout.flush()


def _read(call: Call, arguments: Namespace, follow_wait_ms: int) -> Iterator[None]:
    """Prints one partition's history, a page at each step."""
    key = call.path.rpartition("/")[2]
    label = {"partition": call.values["partition"]} if "partition" in call.values else {}
    page = call.make(limit=MAX_PAGE)
    head = page["head"]
    while True:
        for item in page[key]:
            print(json.dumps(label | item) if arguments.json else output.line(label | item))
        yield
        if page["next"] >= head and not arguments.follow:
            return
        try:
            wait_ms = follow_wait_ms if arguments.follow else 0
            page = call.make(limit=MAX_PAGE, after=page["next"], stream=page["stream"], wait_ms=wait_ms)
        except UnavailableError as error:
            if not arguments.follow:
                raise
            print(f"{error}; trying again", file=sys.stderr)
            page[key] = []
            time.sleep(RECONNECT_S)
