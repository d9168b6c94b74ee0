"""Changes that depend on the present state. Their sender may not have seen a change that was still on its way."""

from msgspec import structs

from gapless.domain import changes
from gapless.domain.ledger import Ledger


def edit(record: changes.Record, actor: str, **values: object) -> changes.Edit:
    return changes.Edit(structs.replace(record, actor=actor, **values), tuple(values), actor=actor)


def resolve(ledger: Ledger, change: changes.Change) -> changes.Change:
    """The plain change that an Edit or a PhaseStep comes to now, or its refusal. Any other stays as it is."""
    if isinstance(change, changes.PhaseStep):
        number = change.change.instrument
        if 0 < number <= len(ledger.instruments):
            instrument = ledger.instrument(number)
            if instrument.phase_spec.phase not in change.from_phases:
                return changes.Refused(f"{instrument.spec.symbol} has become {instrument.phase_spec.phase}")
        return change.change
    if isinstance(change, changes.Edit):
        present = _present(ledger, change.record)
        if present is None or not set(change.fields) <= set(present.__struct_fields__):
            return changes.Refused("there is no such record or field to edit")
        values = {name: getattr(change.record, name) for name in change.fields}
        return structs.replace(present, **values | {"actor": change.actor})
    return change


def _present(ledger: Ledger, record: changes.Record) -> changes.Record | None:
    match record:
        case changes.VenueSet():
            return ledger.venue
        case changes.AccountSet() if (account := ledger.account(record.account)) is not None:
            return account.spec
        case changes.KeySet():
            return ledger.key_names.get(record.name.upper())
        case changes.AssetSet() if 0 < record.asset <= len(ledger.assets):
            return ledger.asset(record.asset).spec
        case changes.InstrumentSet() if 0 < record.instrument <= len(ledger.instruments):
            return ledger.instrument(record.instrument).spec
    return None
