"""Compares the balances that follow from an account's replies with the exchange's."""

from gapless.domain import money
from gapless.tools.loadgen.provision import Asset
from gapless.tools.loadgen.session import CheckError, Session
from gapless_protocol import codes
from gapless_protocol.amounts import to_text


def reconcile(sessions: list[Session], assets: list[Asset], theirs: list[tuple[int, int]], source: str) -> None:
    """`sessions` are one account's. `theirs` is total and held, by asset."""
    name, held = sessions[0].name, [0] * len(assets)
    for session, slot in ((one, slot) for one in sessions for slot in one.orders.slots()):
        orders, listing = session.orders, session.listing(slot)
        if orders.side(slot) == codes.BUY:
            value = listing.lot_value(orders.price(slot))
            fee = money.fee(value, max(listing.maker_rate, listing.taker_rate))
            held[listing.quote] += orders.open(slot) * money.to_int(money.add(value, fee))
        else:
            held[listing.base] += orders.open(slot) * money.to_int(listing.lot)
    for number, asset in enumerate(assets):
        ours = sum(session.total(number) for session in sessions), held[number]
        if ours != theirs[number]:
            told, due = (" with ".join(to_text(n, asset.decimals) for n in pair) for pair in (theirs[number], ours))
            raise CheckError(f"{source} says that {name} has {asset.name} {told} held, not {due} held")
