"""Tells an order's story in words."""

from collections.abc import Iterator

from gapless.domain import details, kinds, money
from gapless.domain.codecs import reports
from gapless.domain.order import Order
from gapless.domain.order_report import OrderReport
from gapless.domain.wording import CANCEL_REASONS, SIDES
from gapless.tools.export.trace import Story
from gapless.tools.export.words import Words
from gapless_protocol import codes, rejections

LIQUIDITY = {codes.ADDED: "as maker", codes.ADDED_HIDDEN: "as hidden maker", codes.REMOVED: "as taker"}


def lines(story: Story, words: Words) -> Iterator[str]:
    lifelong_id = f", lifelong id {story.lifelong_id}" if story.lifelong_id else ""
    yield f"account {words.account(story.account)}, {'still open' if story.is_open else 'finished'}{lifelong_id}"
    if reports.header_kind(story.events[0][2], 0) not in (kinds.ACCEPTED, kinds.REJECTED):
        yield "  (its beginning was pruned)"
    for seq, day, report in story.events:
        yield f"  {seq:>10}  day {day}  {words.time(reports.header_time(report, 0))}  {_event(report, words)}"


def _event(report: bytes, words: Words) -> str:
    kind = reports.header_kind(report, 0)
    if kinds.places_order(kind):
        return _placed(kind, report, words)
    if kind == kinds.REJECTED or kind == kinds.REFUSED:
        return _failed(_read(report), words)
    if kind == kinds.EXECUTED:
        instrument = words.ledger.instrument(reports.executed_instrument(report, 0))
        quote, price = instrument.quote, words.price(instrument.number, reports.executed_price(report, 0))
        tax = money.to_int(details.tax(report, 0))
        return (
            f"executed {reports.executed_quantity(report, 0)} at {price} "
            f"{LIQUIDITY.get(reports.executed_liquidity(report, 0), 'in an auction')}, "
            f"trade {reports.executed_match(report, 0)}, "
            f"fee {words.amount(quote, money.to_int(reports.executed_fee(report, 0)))}"
            f"{f', tax {words.amount(quote, tax)}' if tax else ''}; "
            f"{reports.executed_open(report, 0)} open"
        )
    if kinds.reduces_order(kind):
        reason = reports.reduced_reason(report, 0)
        why = CANCEL_REASONS.get(reason, f"for reason {chr(reason)!r}")
        what = f"modified to {SIDES[reports.reduced_side(report, 0)]}, less" if kind == kinds.MODIFIED else "canceled"
        return f"{what} {reports.reduced_quantity(report, 0)} {why}; {reports.reduced_open(report, 0)} open"
    order = f"order {reports.moved_order_id(report, 0)}"
    if reports.moved_place(report, 0) == kinds.TAKING:
        return f"triggered, as {order}"
    if reports.moved_place(report, 0) == kinds.WAITING:
        return f"waits for its stop price, as {order}"
    sizes = f"{reports.moved_open(report, 0)} open, {reports.moved_shown(report, 0)} shown"
    return f"{'refilled' if kind == kinds.REFILLED else 'rests'} as {order}; {sizes}"


def _read(report: bytes) -> OrderReport:
    told = OrderReport(0)
    told.read(report, 0)
    return told


def _failed(told: OrderReport, words: Words) -> str:
    why = f"{rejections.NAMES.get(told.reason, '').replace('_', ' ')} ({told.reason:#x})"
    if told.kind == kinds.REFUSED:
        return f"refused a {'replace' if told.command == kinds.REPLACE else 'cancel'}: {why}"
    if not kinds.carries_order(told.command):
        return f"rejected ref {told.ref}: {why}"
    asked = f"{SIDES.get(told.side, f'side {chr(told.side)!a}')} {told.quantity}"
    if 0 < told.instrument <= len(words.ledger.instruments):
        price = words.price(told.instrument, told.price) if told.pricing == kinds.LIMIT else "market"
        asked += f" {words.ledger.instrument(told.instrument).spec.symbol} at {price}"
    else:
        asked += f" {told.text(told.symbol).decode('latin-1')!a}"
    return f"rejected ref {told.ref}: {why}; it asked to {asked}"


def _placed(kind: int, report: bytes, words: Words) -> str:
    order = Order()
    order.read_fields(report, reports.PLACED_SIZE)
    old = f"ref {reports.placed_old_ref(report, 0)}"
    what = {kinds.ACCEPTED: "accepted", kinds.REPLACED: f"replaced {old} by", kinds.CARRIED: f"carried {old} over as"}
    told = _read(report)
    options, client_id = order.options, told.text(told.client_id).decode("latin-1")
    traits = {
        "market": order.pricing != kinds.LIMIT,
        "immediate-or-cancel": order.time_in_force == codes.IMMEDIATE,
        "hidden": order.display == codes.HIDDEN,
        "post-only": options.post_only,
        "until canceled": options.until_canceled,
        f"for {options.lifetime_s} s": options.lifetime_s,
        f"showing {options.max_floor}": options.max_floor,
        f"at least {options.min_quantity}": options.min_quantity,
        f"stop {words.price(order.instrument, options.stop_price)}": options.stop_price,
        f"client id {client_id!a}": client_id,
    }
    return (
        f"{what[kind]} ref {order.key}, order {reports.placed_order_id(report, 0)}: {SIDES[order.side]} {order.open} "
        f"{words.ledger.instrument(order.instrument).spec.symbol} at {words.price(order.instrument, order.price)}"
    ) + "".join(f", {trait}" for trait, applies in traits.items() if applies)
