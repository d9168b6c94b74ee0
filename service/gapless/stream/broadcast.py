"""The publisher's socket: to the multicast group, or to each unicast subscriber."""

import errno
import time

from gapless.config.fields import split_address
from gapless.domain.states import Position
from gapless.runtime import host
from gapless.runtime.log import log
from gapless.runtime.metrics import Metrics
from gapless.runtime.role import Role
from gapless.stream import names, sockets
from gapless.stream.publisher import Publisher
from gapless.stream.seals import RequestAuthenticator

MAX_SUBSCRIBERS = 64
SUBSCRIPTION_S = 5.0
RUN_BYTES = 65_000  # of the datagrams that go in one call
NO_RUNS = errno.EINVAL, errno.EIO, errno.EMSGSIZE, errno.ENOPROTOOPT  # the route or the system cannot send them


class Broadcast:
    def __init__(self, role: Role, position: Position, metrics: Metrics) -> None:
        settings = role.home.settings
        size = sockets.datagram_bytes(settings.stream, settings.engine.listen)
        secret, encrypts = role.home.secret, sockets.encrypts(settings.stream, role.home.leader)
        self._publisher = Publisher(secret, names.stream_session(position), position.seq + 1, size, encrypts)
        self._targets: dict[tuple[str, int], float] = {}  # each subscriber, and when its subscription lapses
        self._run_length = RUN_BYTES // size if encrypts else 1
        self._sent = 0
        self._errors = 0
        if settings.stream.mode == "multicast":
            self._socket = sockets.multicast_sender(settings.stream)
            group = split_address(settings.stream.group)
            self._targets[group] = float("inf")
            self._sendto = sockets.sending_to(self._socket, group)
        else:
            with role.binding(settings.engine.listen, for_roles=True) as address:
                self._socket = sockets.bound_socket(address)
            self._sendto = self._socket.sendto
            self._authenticator = RequestAuthenticator(secret, encrypts)
            role.loop.add_reader(self._socket, self._take_subscriptions)
            role.every(1, self._forget_lapsed)
        metrics.counter("stream_sent_datagrams", "Datagrams published", lambda: self._sent)
        metrics.counter("stream_send_errors", "Datagrams that the system refused to send", lambda: self._errors)
        metrics.gauge("stream_targets", "Groups or unicast subscribers sent to", lambda: len(self._targets))

    def publish(self, reports: bytes, last_seq: int, now_ns: int) -> None:
        datagrams, length = self._publisher.publish(reports, last_seq, now_ns), self._run_length
        if length > 1 and len(datagrams) > 1:
            for at in range(0, len(datagrams), length):
                for target in self._targets:
                    self._send_run(datagrams[at : at + length], target)
            return
        for datagram in datagrams:
            for target in self._targets:
                self._send(datagram, target)

    def on_timer(self, now_ns: int) -> None:
        for datagram in self._publisher.heartbeats(now_ns):
            for target in self._targets:
                self._send(datagram, target)

    def _send_run(self, datagrams: list[bytes], target: tuple[str, int]) -> None:
        try:
            host.send_run(self._socket, datagrams, target)
            self._sent += len(datagrams)
        except OSError as error:
            if error.errno in NO_RUNS and self._run_length > 1:
                self._run_length = 1
                log.info("datagrams are sent one at a time", target=target, cause=error.strerror)
            for datagram in datagrams:
                self._send(datagram, target)

    def _send(self, datagram: bytes, target: tuple[str, int]) -> None:
        try:
            self._sendto(datagram, target)
            self._sent += 1
        except OSError as error:
            # Subscribers see the gap and ask again, so trading goes on.
            self._errors += 1
            log.warning("datagram not sent", target=target, cause=error.strerror)

    def _take_subscriptions(self) -> None:
        for datagram, address in sockets.waiting_datagrams(self._socket):
            request, challenge = self._authenticator.admit(datagram, address, time.time_ns())
            if challenge:
                self._send(challenge, address)
            elif request and address not in self._targets and len(self._targets) >= MAX_SUBSCRIBERS:
                log.warning("subscriber refused", peer=address, cause=f"there are {MAX_SUBSCRIBERS} already")
            elif request:
                if address not in self._targets:
                    self._publisher.heartbeat_due_ns = 0
                self._targets[address] = time.monotonic() + SUBSCRIPTION_S

    def _forget_lapsed(self) -> None:
        self._targets = {target: until for target, until in self._targets.items() if until > time.monotonic()}
