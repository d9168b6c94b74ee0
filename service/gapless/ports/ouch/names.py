"""Our two tags whose values differ from order to order. They are taken out of the appendage, which orders share."""

from typing import Final

from mypy_extensions import i64

from gapless_protocol import codes
from gapless_protocol.appendage import element, elements

ID_BYTES: Final = 8


def are_in(data: bytes, at: i64, end: i64) -> bool:
    while at + 1 < end:
        if data[at + 1] == codes.TAG_ORDER_ID or data[at + 1] == codes.TAG_CLIENT_ID:
            return True
        at += i64(data[at]) + 1
    return False


def split(appendage: bytes) -> tuple[bytes, i64, bytes]:
    """The rest, the lifelong id and the client id. An id of 0 stays in the rest, where it asks to be filled in."""
    try:
        tags = elements(appendage)
    except ValueError:
        return appendage, 0, b""
    client_id = tags.pop(codes.TAG_CLIENT_ID, b"")
    order_id: i64 = 0
    if len(tags.get(codes.TAG_ORDER_ID, b"")) == ID_BYTES:
        order_id = int.from_bytes(tags[codes.TAG_ORDER_ID], "big", signed=True)
        tags[codes.TAG_ORDER_ID] = bytes(ID_BYTES)
    return _joined(tags), order_id, client_id


def filled_in(appendage: bytes, order_id: i64, client_id: bytes) -> bytes:
    tags = elements(appendage)
    if codes.TAG_ORDER_ID in tags:
        tags[codes.TAG_ORDER_ID] = int(order_id).to_bytes(ID_BYTES, "big")
    if client_id:
        tags[codes.TAG_CLIENT_ID] = client_id
    return _joined(tags)


def _joined(tags: dict[int, bytes]) -> bytes:
    return b"".join([element(tag, value) for tag, value in tags.items()])
