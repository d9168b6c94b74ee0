"""Whether etcd's record can be trusted.

An etcd that was restored from a snapshot names engines that have since fallen behind, and nothing in it says so.
So an engine trusts the record only while it watches it without a break. After a start, a pause or a long outage it
is in doubt, until the other engines have shown that they hold nothing that it lacks.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gapless.cluster.host import Network, PeerLink, Timing
from gapless.engine.replication import messages, records
from gapless.errors import Refusal
from gapless.journal import files
from gapless.journal.storage import Disk

PEERS_FILE = "peers.json"
ANSWER_POLLS = 100


class _StoredPeers(Struct):
    names: list[str]
    version: int = files.FORMAT_VERSION


class Survey(NamedTuple):
    silent: str = ""  # an engine that did not answer
    ahead: str = ""  # an engine that has, or may have, acknowledged reports that we lack

    def objection(self) -> str:
        if self.ahead:
            return (
                f"{self.ahead} has reports that this journal lacks. If it does not take the lead, etcd has gone back: "
                "stop it and run `gapless promote` there"
            )
        return self.silent and (
            f"{self.silent} does not answer, and if etcd was restored it may have acknowledged more. Start it, "
            "or give up whatever it has with `gapless promote --accept-loss`"
        )


class Trust:
    def __init__(self, name: str, disk: Disk, network: Network, timing: Timing) -> None:
        self.name = name
        self.peers = _load_peers(disk)  # the engines that may have led after this one, or beside it
        self.doubts = 1  # how many times we have had cause to doubt etcd
        self.rollbacks = 0  # how often the record was seen to go back
        self._settled_doubts = 0
        self._disk = disk
        self._network = network
        self._timing = timing
        self._awake_s = self._seen_s = network.now_s()

    def is_in_doubt(self) -> bool:
        now_s, timing = self._network.now_s(), self._timing
        if now_s - self._awake_s > timing.long_pause_s or now_s - self._seen_s > timing.long_outage_s:
            self.doubt()
        self._awake_s = now_s
        return self._settled_doubts < self.doubts

    def doubt(self) -> None:
        self.doubts += 1

    def settle(self, doubts: int) -> None:
        """Ends the doubts up to that count. Take the count before asking the peers, so that newer doubts remain."""
        self._settled_doubts = max(self._settled_doubts, doubts)

    def on_read(self, has_gone_back: bool) -> None:
        self.is_in_doubt()
        self._seen_s = self._network.now_s()
        if has_gone_back:
            self.rollbacks += 1
            self.doubt()

    async def notice_pauses(self) -> None:
        while True:
            self.is_in_doubt()
            await self._network.sleep(self._timing.long_pause_s / 4)

    def remember(self, names: Iterable[str]) -> None:
        peers = set(names) - {"", self.name}
        if peers != self.peers:
            self._disk.replace(PEERS_FILE, msgspec.json.encode(_StoredPeers(sorted(peers))))
            self.peers = peers

    async def survey(self, journal: Callable[[], records.Journal]) -> Survey:
        """Asks the peers, and their peers, what they hold. If none objects, the doubt is settled."""
        doubts, asked, waiting, silent = self.doubts, {self.name}, set(self.peers), ""
        while waiting:
            name = min(waiting)
            asked.add(name)
            answer = await self._ask(name)
            if answer is None:
                silent = name
            elif records.is_ahead(answer, journal()):
                return Survey(ahead=name)
            waiting = (waiting | set(answer.peers if answer else ())) - asked
        if not silent:
            self.settle(doubts)
        return Survey(silent=silent)

    async def _ask(self, name: str) -> messages.Follow | None:
        answers: list[messages.Follow] = []

        def on_message(_: PeerLink, message: messages.Message) -> None:
            if isinstance(message, messages.Follow):
                answers.append(message)

        link = await self._network.connect(name, on_message, messages.Ask())
        if link is None:
            return None
        for _ in range(ANSWER_POLLS):
            if answers or link.is_closed():
                break
            await self._network.sleep(self._timing.answer_s / ANSWER_POLLS)
        link.abort()
        return answers[0] if answers else None


def _load_peers(disk: Disk) -> set[str]:
    if PEERS_FILE not in disk.names():
        return set()
    try:
        stored = msgspec.json.decode(disk.read(PEERS_FILE), type=_StoredPeers)
    except msgspec.DecodeError as error:
        raise Refusal(f"{disk.path(PEERS_FILE)} is damaged ({error}); delete it while a leader is running") from None
    files.require_version(disk.path(PEERS_FILE), stored.version)
    return set(stored.names)
