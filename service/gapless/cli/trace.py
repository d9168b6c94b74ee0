import argparse

from gapless.cli import reading
from gapless.errors import Refusal
from gapless.journal import checkpoints
from gapless.tools.export import story
from gapless.tools.export.run import login_of
from gapless.tools.export.search import search
from gapless.tools.export.trace import Tracer
from gapless.tools.export.words import Words
from gapless_protocol.codes import MAX_CLIENT_ID_BYTES


def configure(parser: argparse.ArgumentParser) -> None:
    reading.configure(parser)
    parser.add_argument("--account", default="", metavar="NAME", help="its owner, by login or id; needed with --ref")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--ref", type=number, default=0, metavar="N", help="any UserRefNum that it has had")
    which.add_argument("--order", type=number, default=0, metavar="N", help="its lifelong id, or any OUCH order number")
    which.add_argument("--client-id", metavar="TEXT", help="any ClOrdID that it has had")
    parser.add_argument("--day", type=number, default=0, metavar="N", help="only on this trading day (default: any)")


def number(text: str) -> int:
    if not 0 < int(text) < 2**63:
        raise ValueError(text)
    return int(text)


def run(arguments: argparse.Namespace) -> None:
    if arguments.ref and not arguments.account:
        raise Refusal("a UserRefNum belongs to an account; name it with --account")
    if not (arguments.client_id or "").isascii() or len(arguments.client_id or "") > MAX_CLIENT_ID_BYTES:
        raise Refusal(f"the client id {arguments.client_id!r} does not fit in {MAX_CLIENT_ID_BYTES} ASCII characters")
    client_id = None if arguments.client_id is None else arguments.client_id.rstrip(" ").encode()
    with reading.journal(arguments) as disk, reading.progress(disk.last_seq - disk.first_seq() + 1) as progress:
        origin = checkpoints.origin(disk)
        searched = f"reports {origin.seq + 1} to {disk.last_seq}"
        sought = login_of(disk, arguments.account), arguments.ref, arguments.order, client_id, arguments.day
        tracer = search(disk, origin, lambda start: Tracer(start, *sought), progress)
    if not tracer.found:
        raise Refusal(f"no such order is in {searched}")
    words = Words(tracer.ledger)
    for found in tracer.found:
        print(*story.lines(found, words), sep="\n")
    if tracer.left_out:
        print(f"{tracer.left_out:,} more orders match; narrow the search with --account or --day")
