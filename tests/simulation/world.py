"""The simulated clock, the processes that it runs, and the network between them."""

import heapq
import itertools
import random
from collections import Counter

from gapless.domain.changes import DiskSpace

MS = 1_000_000
EPOCH_NS = 1_800_000_000 * 10**9


class ViolationError(Exception):
    """Its first argument names the check."""


def require(condition, check, *details):
    if not condition:
        raise ViolationError(check, *details)


class World:
    """All chance comes from `random`, and all order from the event queue, so a seed fixes the whole run."""

    def __init__(self, seed, verbose=False):
        self.seed = seed
        self.random = random.Random(seed)
        self.verbose = verbose
        self.now_ns = MS
        self.wall_offset_ns = EPOCH_NS
        self.reached = Counter()
        self.disk_space = DiskSpace()  # as each engine's watch would find it
        self.loss = 0.0  # also the share of datagrams that are doubled, and of those that are late
        self.pipes = []
        self._events = []
        self._order = itertools.count()

    def wall_ns(self):
        return self.now_ns + self.wall_offset_ns

    def chance(self, share):
        return self.random.random() < share

    def span_ns(self, least_ms, most_ms):
        return int((least_ms + (most_ms - least_ms) * self.random.random()) * MS)

    def latency_ns(self):
        return self.span_ns(2, 60) if self.chance(self.loss / 4) else self.span_ns(0.05, 1.5)

    def note(self, event, *details):
        self.reached[event] += 1
        if self.verbose:
            print(f"{self.now_ns / MS:10.3f} ms  {event}", *details)

    def schedule(self, delay_ns, run, *arguments):
        heapq.heappush(self._events, (self.now_ns + delay_ns, next(self._order), run, arguments))

    def run_for(self, duration_ns):
        end_ns = self.now_ns + duration_ns
        events = self._events
        while events and events[0][0] <= end_ns:
            self.now_ns, _, run, arguments = heapq.heappop(events)
            run(*arguments)
        self.now_ns = end_ns

    def send_datagram(self, process, receive, datagram):
        if self.chance(self.loss):
            self.reached["datagram lost"] += 1
            return
        if self.chance(self.loss / 4):
            at = self.random.randrange(len(datagram))
            datagram = datagram[:at] + bytes([datagram[at] ^ 1]) + datagram[at + 1 :]
        process.after(self.latency_ns(), receive, datagram)
        if self.chance(self.loss):
            process.after(self.span_ns(0, 300), receive, datagram)

    def call(self, caller, server, handle, then, failed, reply_delay_ns=0):
        """A remote call. It can fail before `handle` runs, or after."""

        def arrive():
            if server is None or not server.alive or self.chance(self.loss / 4):
                caller.after(self.latency_ns(), failed)
            elif server.backlog is not None:
                self.schedule(10 * MS, arrive)
            elif self.chance(self.loss / 4):
                handle(server)
                caller.after(self.latency_ns(), failed)
            else:
                caller.after(self.latency_ns() + reply_delay_ns, then, handle(server))

        self.schedule(self.latency_ns(), arrive)


class Process:
    """Its events vanish once it is dead, and wait while it is paused."""

    def __init__(self, world):
        self.world = world
        self.alive = True
        self.backlog = None

    def after(self, delay_ns, work, *arguments):
        self.world.schedule(delay_ns, self.run, work, arguments)

    def every(self, period_ms, work):
        def tick():
            self.after(period_ms * MS, tick)
            work()

        self.after(self.world.span_ns(0, period_ms), tick)

    def run(self, work, arguments=()):
        if self.backlog is not None:
            self.backlog.append((work, arguments))
        elif self.alive:
            try:
                work(*arguments)
            except Exception as error:
                self.on_error(error)

    def on_error(self, error):
        raise error

    def pause(self, duration_ns):
        if self.backlog is None:
            self.backlog = []
            self.world.schedule(duration_ns, self._resume)

    def kill(self):
        self.alive = False
        for pipe in list(self.world.pipes):
            for end in pipe.ends:
                if end.process is self:
                    end.close() if self.world.chance(0.5) else pipe.cut()

    def _resume(self):
        backlog, self.backlog = self.backlog, None
        for work, arguments in backlog:
            self.run(work, arguments)


class End:
    """One end of a TCP connection, with the methods of an asyncio transport."""

    def __init__(self, pipe, process):
        self.pipe = pipe
        self.process = process
        self.peer = None
        self.on_data = self.on_lost = lambda *_: None
        self.unsent = 0
        self.arrival_ns = 0
        self.closing = False
        self.lost = False
        self.unread = None  # what came while reading was paused; None stands for the peer's close

    def write(self, data):
        self.unsent += len(data)
        self._send(data)

    def get_write_buffer_size(self):
        return self.unsent

    def pause_reading(self):
        if self.unread is None:
            self.unread = []

    def resume_reading(self):
        self.process.after(0, self._read_on)

    def is_closing(self):
        return self.closing

    def close(self):
        if not self.closing:
            self.closing = True
            self._send(None)
            self.process.after(0, self.lose)

    def abort(self):
        self.closing = True
        self.pipe.cut()

    def lose(self):
        if not self.lost:
            self.lost = self.closing = True
            self.on_lost()

    def _send(self, data):
        world = self.process.world
        self.arrival_ns = max(self.arrival_ns, world.now_ns + world.latency_ns())
        self.peer.process.after(self.arrival_ns - world.now_ns, self.peer._arrive, data)

    def _arrive(self, data):
        if self.closing or self.pipe.is_cut:
            return
        if self.unread is not None:
            self.unread.append(data)
        elif data is None:
            self.lose()
        else:
            self.peer.unsent -= len(data)
            self.on_data(data)

    def _read_on(self):
        unread, self.unread = self.unread or [], None
        for data in unread:
            self._arrive(data)


class Pipe:
    def __init__(self, client, server):
        self.world = client.world
        self.is_cut = False
        self.ends = near, far = End(self, client), End(self, server)
        near.peer, far.peer = far, near
        self.world.pipes = [pipe for pipe in self.world.pipes if not all(end.closing for end in pipe.ends)]
        self.world.pipes.append(self)

    def cut(self):
        """What is on its way is lost, and each end notices in its own time."""
        if not self.is_cut:
            self.is_cut = True
            for end in self.ends:
                end.process.after(self.world.span_ns(0, self.world.random.choice((1, 1, 80))), end.lose)

    def clog(self, duration_ns):
        """Holds up one direction."""
        end = self.world.random.choice(self.ends)
        end.arrival_ns = max(end.arrival_ns, self.world.now_ns + duration_ns)
