"""Sends the operator's changes to the engine, and finds their answers in the journal. It does no I/O."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import change_in
from gapless.journal.history import History
from gapless.stream import names
from gapless.stream.outbox import Outbox

OnAnswer = Callable[[list[changes.Refused] | None], object]  # the refusals; None if the engine took none of the batch


class _Batch(NamedTuple):
    last_number: int
    refusals: list[changes.Refused]
    on_answer: OnAnswer


class EngineClient:
    """One source of commands. Its owner carries `outbox` to the engine, and makes a new client if it is fenced."""

    def __init__(
        self, history: History, random_below: Callable[[int], int], on_change: Callable[[changes.Change], object]
    ) -> None:
        """`on_change` hears each change that the engine makes for this client, except transfers."""
        self.outbox = Outbox(names.new_source(random_below))
        self._history = history
        self._on_change = on_change
        self._batches: deque[_Batch] = deque()
        history.watched_source = self.outbox.source
        history.answers.clear()
        self.submit([commands.change(changes.Joined("admin"))], lambda refusals: None)

    def has_joined(self) -> bool:
        """Nothing may be submitted before that."""
        return self.outbox.answered_number > 0

    def is_waiting(self) -> bool:
        return bool(self._batches)

    def submit(self, encoded: Iterable[bytes], on_answer: OnAnswer) -> None:
        for command in encoded:
            self.outbox.add(command)
        self._batches.append(_Batch(self.outbox.last_number, [], on_answer))

    def take_answers(self) -> None:
        self._history.catch_up()
        for report in self._history.answers:
            number = reports.header_number(report, 0)
            if self.outbox.is_second_join(number):
                continue
            self.outbox.answered_number = number
            batch = self._batches[0]
            if reports.header_kind(report, 0) == kinds.CHANGED and not reports.header_legs(report, 0):
                change = change_in(report, 0)
                if isinstance(change, changes.Refused):
                    batch.refusals.append(change)
                else:
                    self._on_change(change)
            if number == batch.last_number:
                self._batches.popleft().on_answer(batch.refusals)
        self._history.answers.clear()

    def on_fenced(self) -> None:
        self.take_answers()
        while self._batches:
            self._batches.popleft().on_answer(None)
