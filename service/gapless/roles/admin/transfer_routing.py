"""Who must check a transfer, and what each answer to it means. It does no I/O."""

from collections.abc import Callable

from gapless.domain import changes
from gapless.domain.ledger import Ledger, Source, change_in
from gapless.errors import Refusal
from gapless.roles.admin.errors import UNKNOWN_OUTCOME, UnknownOutcomeError


class TransferRouting:
    """One request's tries. Only the gateway that owns an account knows its orders in flight."""

    def __init__(self, transfer: changes.Transfer, random_below: Callable[[int], int]) -> None:
        self.transfer = transfer
        self._random_below = random_below
        self._silent: set[int] = set()  # the gateways that were asked, and gave no answer

    def gateway(self, ledger: Ledger) -> Source | None:
        """Where the next try goes; None for the engine."""
        if self.transfer.amount > 0:
            return None
        owner = ledger.sources.get(self._owner(ledger))
        if owner is None and ledger.partitions > 1:
            # No engine sees the whole balance. The gateway chosen takes the account for the withdrawal.
            gateways = [source for source in ledger.sources.values() if source.address]
            if not gateways:
                raise Refusal("with several partitions a withdrawal needs a running gateway")
            return gateways[self._random_below(len(gateways))]
        return owner

    def may_answer(self, ledger: Ledger, gateway: Source) -> bool:
        """A gateway whose host is gone never answers. Once it cannot have the account, another may be asked."""
        return gateway.number in ledger.sources and self._owner(ledger) in (0, gateway.number)

    def on_silence(self, gateway: Source, cause: str) -> changes.Refused:
        self._silent.add(gateway.number)
        return changes.Refused(cause, "owned")

    def on_reply(self, gateway: Source, report: bytes) -> changes.Refused | None:
        if not report:
            return changes.Refused(f"the gateway at gateway.control {gateway.address} does not have it", "owned")
        change = change_in(report, 0)
        return change if isinstance(change, changes.Refused) else None

    def is_applied(self, ledger: Ledger, refused: changes.Refused | None) -> bool:
        """Now or before. False means to try again, and a final refusal is raised."""
        if refused is None or refused.code == "repeated":
            return True
        if refused.code == "owned":
            return False
        if not self._silent.isdisjoint(ledger.sources):
            raise UnknownOutcomeError(
                f"{refused.reason}; but a silent gateway has an earlier try, so {UNKNOWN_OUTCOME}"
            )
        raise Refusal(refused.reason)

    def _owner(self, ledger: Ledger) -> int:
        account = ledger.account(self.transfer.account)
        return 0 if account is None else account.owner
