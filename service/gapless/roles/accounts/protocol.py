"""What a gateway expects of an account service. docs/account-service.md describes the calls."""

from msgspec import Struct

from gapless.domain.states import Position
from gapless.errors import Refusal

ACCOUNTS = "account service"


class LoginResult(Struct):
    """Unless the login is denied, the reply's blob is the account's snapshot as of `position`."""

    denied: str = ""
    position: Position = Position()
    # With several partitions the blob goes on with each further one's snapshot: its position and its size.
    further: list[tuple[Position, int]] = []

    def snapshots(self, blob: bytes, partitions: int) -> list[tuple[Position, bytes]]:
        if len(self.further) + 1 != partitions:
            raise Refusal(f"the account service follows {len(self.further) + 1} partitions, not {partitions}")
        at = len(blob) - sum(size for _, size in self.further)
        snapshots = [(self.position, blob[:at])]
        for position, size in self.further:
            snapshots.append((position, blob[at : at + size]))
            at += size
        return snapshots
