"""Copies of replies that may be large. An account's snapshot can have 100 MB, and to copy that takes 40 ms."""

import asyncio

STEP_BYTES = 4 << 20


async def joined(parts: list[bytes]) -> bytes:
    """A long join lets go of the interpreter's lock, so the loop runs meanwhile. It then empties `parts`."""
    if len(parts) < 2 or sum(map(len, parts)) <= STEP_BYTES:
        return b"".join(parts)
    blob, freed = await asyncio.to_thread(b"".join, parts), 0
    while parts:  # to give 100 MB back to the system at once takes 20 ms
        freed += len(parts.pop())
        if freed >= STEP_BYTES:
            freed = 0
            await asyncio.sleep(0)
    return blob


async def cut(blob: bytes, start: int, end: int) -> bytes:
    if end - start <= STEP_BYTES or end - start == len(blob):
        return blob[start:end]
    parts = []
    for at in range(start, end, STEP_BYTES):
        parts.append(blob[at : min(at + STEP_BYTES, end)])
        await asyncio.sleep(0)
    return await joined(parts)
