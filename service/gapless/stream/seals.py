"""Authentication of datagrams, and beyond loopback their encryption.

Each kind has its own key, so none can be replayed as another.
"""

from collections.abc import Callable
from hmac import compare_digest
from typing import Final, final

from blake3 import blake3
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from mypy_extensions import i64

from gapless.stream.cipher import NONCE_BYTES, OVERHEAD_BYTES, Cipher
from gapless_protocol.codecs import mold

TAG_BYTES: Final = 16
LONG_BODY_BYTES: Final = 1_024
NONCE: Final = bytes(NONCE_BYTES)
COOKIE_BYTES: Final = 8
COOKIE_LIFE_NS: Final = 600_000_000_000
REQUEST_BYTES: Final = mold.HEADER_SIZE + COOKIE_BYTES


@final
class Seal:
    def __init__(self, secret: bytes, purpose: str, is_encrypted: bool = False) -> None:
        self.key = blake3(secret, derive_key_context=f"gapless 1 {purpose}").digest()
        long_keys = blake3(secret, derive_key_context=f"gapless 1 long {purpose}").digest(64)
        self.long_key, self.gmac = long_keys[:32], AESGCM(long_keys[32:]).encrypt
        self.overhead_bytes: i64 = TAG_BYTES
        self.encrypt: Callable[[bytes, int], bytes] | None = None
        self.decrypt: Callable[[bytes], bytes] | None = None
        if is_encrypted:
            cipher = Cipher(secret, purpose)
            self.overhead_bytes, self.encrypt, self.decrypt = OVERHEAD_BYTES, cipher.encrypt, cipher.decrypt

    def tag(self, body: bytes) -> bytes:
        if len(body) < LONG_BODY_BYTES:
            return blake3(body, key=self.key).digest(TAG_BYTES)
        # GMAC is five times as fast. It serves as a secret hash: nobody sees its result, so one nonce is enough.
        return blake3(self.gmac(NONCE, b"", body), key=self.long_key).digest(TAG_BYTES)

    def close(self, body: bytes, padded_bytes: int = 0) -> bytes:
        """Only an encrypted body is padded."""
        return body + self.tag(body) if self.encrypt is None else self.encrypt(body, padded_bytes)

    def open(self, datagram: bytes) -> bytes:
        """The body; empty if the tag is wrong."""
        if self.decrypt is not None:
            return self.decrypt(datagram)
        body = datagram[:-TAG_BYTES]
        return body if compare_digest(self.tag(body), datagram[-TAG_BYTES:]) else b""


@final
class RequestAuthenticator:
    """Admits a request only with a cookie that proves its sender can receive at its address.

    So a captured request, sent again from a forged address, earns only a challenge smaller than itself.
    """

    def __init__(self, secret: bytes, is_encrypted: bool = False) -> None:
        self.requests = Seal(secret, "request", is_encrypted)
        self.challenges = Seal(secret, "challenge", is_encrypted)
        self.cookies = Seal(secret, "cookie")
        self.refused: i64 = 0

    def admit(self, datagram: bytes, address: tuple[str, int], now_ns: i64) -> tuple[bytes, bytes]:
        """Returns the request's MoldUDP64 header, or a challenge to send back, or neither."""
        body = self.requests.open(datagram) if len(datagram) == REQUEST_BYTES + self.requests.overhead_bytes else b""
        if not body:
            self.refused += 1
            return b"", b""
        cookie = self.cookies.tag(f"{address} {now_ns // COOKIE_LIFE_NS}".encode())[:COOKIE_BYTES]
        if compare_digest(cookie, body[mold.HEADER_SIZE :]):
            return body[: mold.HEADER_SIZE], b""
        return b"", self.challenges.close(cookie)
