"""Fetches a GLIMPSE snapshot."""

from gapless_protocol import codes, mold
from gapless_protocol.codecs import itch
from gapless_protocol.marketdata import kinds
from gapless_protocol.marketdata.connection import FeedError, connect


async def fetch(address: str) -> tuple[str, bytes, int]:
    """The session, the snapshot's messages as blocks, and the first message that they do not reflect."""
    runs: list[bytes] = []
    async with connect(address) as connection:
        while not runs or not _ends_snapshot(runs[-1]):
            kind, payload = await connection.receive()
            if kind == codes.SEQUENCED:
                runs.append(payload)
            elif runs:
                raise FeedError(f"{address} sends no end of snapshot, so it is not a GLIMPSE port")
    blocks = b"".join(runs)
    end = len(blocks) - itch.SNAPSHOT_END_SIZE
    return connection.session, blocks[:end], int(itch.snapshot_end_sequence(blocks, end))


def _ends_snapshot(blocks: bytes) -> bool:
    end = len(blocks) - itch.SNAPSHOT_END_SIZE
    return (
        end >= 0
        and mold.fit_blocks(blocks, 0, end, len(blocks))[0] == end
        and itch.header_type(blocks, end) == kinds.SNAPSHOT_END
        and itch.snapshot_end_sequence(blocks, end).strip().isdigit()
    )
