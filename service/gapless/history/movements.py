"""What a report does to an account's totals, and why. History and statements both read it here."""

from typing import NamedTuple

from gapless.domain import changes, kinds, money
from gapless.domain.adjustments import CAUSES
from gapless.domain.codecs import reports
from gapless.domain.ledger import change_in


class Cause(NamedTuple):
    type: str
    id: str = ""
    actor: str = ""
    instrument: int = 0
    trade: int = 0


def account_of(report: bytes) -> int:
    return reports.header_account(report, 0)


def amounts(report: bytes) -> list[tuple[int, int]]:
    """Each asset whose total changes, and by how much."""
    legs = [reports.HEADER_SIZE + leg * reports.LEG_SIZE for leg in range(reports.header_legs(report, 0))]
    found = [(reports.leg_asset(report, at), money.to_int(reports.leg_total(report, at))) for at in legs]
    return [(asset, amount) for asset, amount in found if amount]


def transfer_in(report: bytes) -> changes.Transfer | None:
    change = change_in(report, 0) if reports.header_kind(report, 0) == kinds.CHANGED else None
    return change if isinstance(change, changes.Transfer) else None


def cause_of(report: bytes) -> Cause:
    """Of a report with legs. One that has no case here is still listed and counted, under a general name."""
    match reports.header_kind(report, 0):
        case kinds.EXECUTED:
            instrument, trade = reports.executed_instrument(report, 0), reports.executed_match(report, 0)
            return Cause("trade", instrument=instrument, trade=trade)
        case kinds.FEE:
            return Cause("fee income", instrument=reports.fee_instrument(report, 0), trade=reports.fee_match(report, 0))
        case kinds.TAX:
            return Cause("tax income", instrument=reports.fee_instrument(report, 0), trade=reports.fee_match(report, 0))
        case kinds.BROKEN:
            return Cause("bust", instrument=reports.broken_instrument(report, 0), trade=reports.broken_match(report, 0))
        case kinds.ADJUSTED:
            return Cause(CAUSES[reports.adjusted_cause(report, 0)], reports.adjusted_id(report, 0).decode())
        case kinds.CHANGED:
            change = change_in(report, 0)
            if isinstance(change, changes.Transfer):
                return Cause("deposit" if change.amount > 0 else "withdrawal", change.id, change.actor)
            return Cause(type(change).__name__.lower(), actor=change.actor)
    return Cause("adjustment")
