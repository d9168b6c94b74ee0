"""OUCH's appendage: elements of length, tag and value."""


def element(tag: int, value: bytes) -> bytes:
    return bytes((len(value) + 1, tag)) + value


def amount_element(tag: int, units: int) -> bytes:
    return element(tag, units.to_bytes(8 if units.bit_length() < 64 else 16, "big", signed=True))


def amount_in(found: dict[int, bytes], tag: int) -> int:
    """0 if there is no such element."""
    return int.from_bytes(found.get(tag, b""), "big", signed=True)


def elements(appendage: bytes) -> dict[int, bytes]:
    """Raises ValueError on a cut or repeated element."""
    found: dict[int, bytes] = {}
    at = 0
    while at < len(appendage):
        end = at + 1 + appendage[at]
        if end < at + 2 or end > len(appendage) or appendage[at + 1] in found:
            raise ValueError(f"the appendage element at byte {at} is cut short or repeated")
        found[appendage[at + 1]] = appendage[at + 2 : end]
        at = end
    return found
