"""Authentication of datagrams. Each kind has its own key, so none can be replayed as another."""

from hmac import compare_digest
from typing import Final, final

from blake3 import blake3
from mypy_extensions import i64

from gapless_protocol.codecs import mold

TAG_BYTES: Final = 16
COOKIE_BYTES: Final = 8
COOKIE_LIFE_NS: Final = 600_000_000_000
REQUEST_BYTES: Final = mold.HEADER_SIZE + COOKIE_BYTES + TAG_BYTES
CHALLENGE_BYTES: Final = COOKIE_BYTES + TAG_BYTES  # shorter than any other datagram


@final
class Seal:
    def __init__(self, secret: bytes, purpose: str) -> None:
        self.key = blake3(secret, derive_key_context=f"gapless 1 {purpose}").digest()

    def tag(self, body: bytes) -> bytes:
        return blake3(body, key=self.key).digest(TAG_BYTES)

    def close(self, body: bytes) -> bytes:
        return body + self.tag(body)

    def open(self, datagram: bytes) -> bytes:
        """The body; empty if the tag is wrong."""
        body = datagram[:-TAG_BYTES]
        return body if compare_digest(self.tag(body), datagram[-TAG_BYTES:]) else b""


@final
class RequestAuthenticator:
    """Admits a request only with a cookie that proves its sender can receive at its address.

    So a captured request, sent again from a forged address, earns only a challenge smaller than itself.
    """

    def __init__(self, secret: bytes) -> None:
        self.requests = Seal(secret, "request")
        self.challenges = Seal(secret, "challenge")
        self.cookies = Seal(secret, "cookie")
        self.refused: i64 = 0

    def admit(self, datagram: bytes, address: tuple[str, int], now_ns: i64) -> tuple[bytes, bytes]:
        """Returns the request's MoldUDP64 header, or a challenge to send back, or neither."""
        body = self.requests.open(datagram) if len(datagram) == REQUEST_BYTES else b""
        if not body:
            self.refused += 1
            return b"", b""
        cookie = self.cookies.tag(f"{address} {now_ns // COOKIE_LIFE_NS}".encode())[:COOKIE_BYTES]
        if compare_digest(cookie, body[mold.HEADER_SIZE :]):
            return body[: mold.HEADER_SIZE], b""
        return b"", self.challenges.close(cookie)
