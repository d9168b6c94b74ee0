"""Sends events to their readers. An event is encoded once, and a reader gets all that is due in one write."""

import asyncio
import struct
from collections.abc import Sequence

import msgspec
from aiohttp import WSCloseCode

from gapless.roles.web import errors
from gapless.roles.web.errors import ApiError
from gapless.roles.web.market.topics import BrokenError, Source
from gapless.runtime.role import Role

MAX_TOPICS = 20_000
MAX_UNSENT_BYTES = 512 << 10
WRITES_PER_TURN = 250
TEXT, CLOSE = 0x81, 0x88  # a whole frame's first byte

encode = msgspec.json.Encoder().encode


def frame(payload: bytes, kind: int = TEXT) -> bytes:
    """aiohttp would make it again for each reader."""
    size = len(payload)
    if size < 126:
        return bytes((kind, size)) + payload
    return (struct.pack("!BBH", kind, 126, size) if size < 1 << 16 else struct.pack("!BBQ", kind, 127, size)) + payload


class Reader:
    def __init__(self, is_combined: bool) -> None:
        self.transport: asyncio.Transport | None = None  # once the handshake is done
        self.is_combined = is_combined
        self.is_ending = False
        self.topics: dict[str, Topic] = {}
        self.due: list[bytes] = []


class Topic:
    def __init__(self, name: str) -> None:
        self.name = name
        self.readers: set[Reader] = set()
        self.holders = 0  # its readers, and those who wait for it to start
        self.started = asyncio.Event()
        self.failure: ApiError | None = None
        self.state = b"", b""  # the last event's frames, bare and wrapped
        self.task: asyncio.Task[None] | None = None


class Broadcast:
    def __init__(self, role: Role) -> None:
        self.topics: dict[str, Topic] = {}
        self.events = 0
        self.slow_readers = 0
        self._role = role
        self._due: dict[Reader, None] = {}
        self._wake = asyncio.Event()
        role.spawn(self._write())

    def hold(self, name: str, source: Source) -> Topic:
        """The stream runs until each hold is released."""
        if name not in self.topics:
            if len(self.topics) >= MAX_TOPICS:
                raise ApiError(errors.TOO_MANY_SUBSCRIPTIONS, f"This server is at its limit of {MAX_TOPICS} streams.")
            topic = self.topics[name] = Topic(name)
            topic.task = self._role.spawn(self._run(topic, source))
        self.topics[name].holders += 1
        return self.topics[name]

    def release(self, topic: Topic) -> None:
        topic.holders -= 1
        if not topic.holders and topic.task is not None:
            topic.task.cancel()
            self._forget(topic)

    def join(self, reader: Reader, topic: Topic) -> None:
        if topic.failure is not None:
            self.end(reader, topic.failure.message)
        elif topic.name not in reader.topics:
            reader.topics[topic.name] = topic
            topic.holders += 1
            topic.readers.add(reader)
            if state := topic.state[reader.is_combined]:
                self.send(reader, state)

    def leave(self, reader: Reader, name: str) -> None:
        if (topic := reader.topics.pop(name, None)) is not None:
            topic.readers.remove(reader)
            self.release(topic)

    def send(self, reader: Reader, frames: bytes) -> None:
        if not reader.is_ending:
            reader.due.append(frames)
            self._due[reader] = None
            self._wake.set()

    def end(self, reader: Reader, reason: str) -> None:
        self.send(reader, frame(WSCloseCode.SERVICE_RESTART.to_bytes(2) + reason.encode()[:120], CLOSE))
        reader.is_ending = True

    async def _run(self, topic: Topic, source: Source) -> None:
        try:
            async for events in source.events():
                topic.started.set()
                if events:
                    self._publish(topic, events, source.is_state)
        except (ApiError, BrokenError) as error:
            topic.failure = error if isinstance(error, ApiError) else errors.unavailable(str(error))
            topic.started.set()
            self._forget(topic)
            for reader in topic.readers:
                self.end(reader, str(error))

    def _forget(self, topic: Topic) -> None:
        if self.topics.get(topic.name) is topic:
            del self.topics[topic.name]

    def _publish(self, topic: Topic, events: Sequence[object], is_state: bool) -> None:
        payloads, head = [encode(each) for each in events], b'{"stream":%b,"data":' % encode(topic.name)
        frames = b"".join(map(frame, payloads)), b"".join([frame(head + each + b"}") for each in payloads])
        self.events += len(events)
        if is_state:
            topic.state = frames
        for reader in topic.readers:
            self.send(reader, frames[reader.is_combined])

    async def _write(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            for count, reader in enumerate(list(self._due), 1):
                del self._due[reader]
                self._flush(reader)
                if count % WRITES_PER_TURN == 0:
                    await asyncio.sleep(0)  # orders come through this loop too

    def _flush(self, reader: Reader) -> None:
        transport, due, reader.due = reader.transport, reader.due, []
        if transport is None or transport.is_closing():
            return
        if transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self.slow_readers += 1
            transport.abort()
            return
        transport.write(b"".join(due))
        if reader.is_ending:
            transport.close()
