"""Answers for people to read."""

import json
from collections.abc import Callable, Mapping, Sequence
from decimal import MAX_PREC, Context, Decimal
from typing import Any

Show = Callable[[Any], str]


def print_json(answer: Any) -> None:
    print(json.dumps(answer))


def record(answer: Mapping[str, Any]) -> str:
    rows = []
    for name, value in answer.items():
        rows += [[name, _cell(item)] for item in (value if isinstance(value, list) and value else [value])]
    return _aligned(rows)


def table(*always: str, optional: str = "") -> Show:
    def show(items: Sequence[Mapping[str, Any]]) -> str:
        columns = [*always, optional] if items and optional in items[0] else always
        return _aligned([list(columns), *([_cell(item[column]) for column in columns] for item in items)])

    return show


def sentence(template: str) -> Show:
    return lambda answer: template.format_map({name: _cell(value) for name, value in answer.items()})


def line(item: Mapping[str, Any]) -> str:
    return " ".join(
        _cell(value) if isinstance(value, dict) else f"{name}={_cell(value)}" for name, value in item.items()
    )


def balances(answer: Mapping[str, Mapping[str, str]]) -> str:
    return table("asset", "total", "held", "available")([{"asset": name, **row} for name, row in answer.items()])


def transferred(answer: Mapping[str, Any]) -> str:
    return f"transfer {answer['id']} {'was applied before; nothing changed' if answer['repeated'] else 'applied'}"


def in_units(item: Mapping[str, Any]) -> Mapping[str, Any]:
    """With its quantities in the asset's units, as a trader gives them. The API counts lots."""
    lots = [name for name in ("quantity", "filled") if item.get(name) and item.get("lot")]
    exact = Context(MAX_PREC)
    units = {name: exact.multiply(Decimal(item["lot"]), item[name]).normalize(exact) for name in lots}
    return {**item, **{name: f"{value:f}" for name, value in units.items()}}


def busted(answer: Mapping[str, Any]) -> str:
    if answer["repeated"]:
        return f"trade {answer['trade']} was busted before; nothing changed"
    return sentence("busted trade {trade}: {quantity} {symbol} at {price}, from {seller} to {buyer}")(in_units(answer))


def loaded(answer: Mapping[str, Any]) -> str:
    lines = [
        f"{'loaded' if answer['applied'] else 'would load'} {answer['new_accounts']:,} accounts "
        f"and {answer['new_deposits']:,} deposits"
    ]
    lines += [f"  {amount} {asset}" for asset, amount in answer["sums"].items()]
    if answer["known_accounts"]:
        lines.append(f"{answer['known_accounts']:,} accounts exist already, and keep their passwords")
    if answer["repeated_deposits"]:
        lines.append(
            f"{answer['repeated_deposits']:,} deposits were made before; to make them again, give a new --batch"
        )
    if answer["hash_cost"] is not None:
        lines.append(f"the passwords get scrypt cost {answer['hash_cost']}, and the full cost at their first login")
    return "\n".join(lines)


def _cell(value: Any) -> str:
    if value is None or value == "" or value == []:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return line(value)
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    # A trader chooses an order's client id, so it must not carry escape codes to the operator's terminal.
    return text if text.isprintable() else ascii(text)


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
