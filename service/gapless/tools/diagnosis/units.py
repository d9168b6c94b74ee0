"""Sizes and times as people read them."""


def size(count: float) -> str:
    return _scaled(count, {"TB": 1e12, "GB": 1e9, "MB": 1e6, "kB": 1e3, "B": 1})


def duration(seconds: float) -> str:
    return _scaled(seconds, {"years": 365 * 86_400, "days": 86_400, "h": 3_600, "min": 60, "s": 1, "ms": 1e-3})


def _scaled(value: float, units: dict[str, float]) -> str:
    """`units` runs from the largest down."""
    name = next((name for name, unit in units.items() if value >= unit), list(units)[-1])
    return f"{value / units[name]:,.1f} {name}"
