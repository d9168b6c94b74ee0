"""A place in an account's lease, from which a bust checks and reserves its funds."""

from collections.abc import Callable
from typing import final

from gapless.domain import keys
from gapless.entry.session import Ending, Session


@final
class Payer(Session):
    def __init__(self, account: int, when_opened: Callable[[], None], when_ended: Callable[[], None]) -> None:
        super().__init__("", "")
        self.is_client = self.takes_over = False
        self.key_number = keys.SIDE_SESSION
        self.account_number = account
        self.when_opened = when_opened
        self.when_ended = when_ended

    def on_opened(self) -> None:
        self.when_opened()

    def on_ended(self, ending: Ending, cause: str) -> None:
        self.when_ended()
