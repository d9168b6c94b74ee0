"""AES-256-GCM for datagrams: a sender's id, the nonce, the encrypted body and padding, and the tag.

Each `Cipher` draws a random id, and encrypts under a key derived from it, and the nonce holds its count of
datagrams. So no key meets a nonce twice, whatever restarts, is sent again, or shares the secret. The nonce's last two
bytes are the size of the body.
"""

import secrets

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SENDER_BYTES = 16
NONCE_BYTES = 12
HEAD_BYTES = SENDER_BYTES + NONCE_BYTES
OVERHEAD_BYTES = HEAD_BYTES + 16
DATAGRAMS_PER_KEY = 1 << 22  # at 64 KB each, within the bound that TLS 1.3 sets on one AES-GCM key
KNOWN_SENDERS = 256


class Cipher:
    def __init__(self, secret: bytes, purpose: str) -> None:
        self._root_key = blake3(secret, derive_key_context=f"gapless 1 encrypted {purpose}").digest()
        self._known: dict[bytes, AESGCM] = {}
        self._count = 0

    def encrypt(self, body: bytes, padded_bytes: int = 0) -> bytes:
        if self._count % DATAGRAMS_PER_KEY == 0:
            self._sender = secrets.token_bytes(SENDER_BYTES)
            self._key = self._key_of(self._sender)
        self._count += 1
        nonce = (self._count << 16 | len(body)).to_bytes(NONCE_BYTES)
        return self._sender + nonce + self._key.encrypt(nonce, body.ljust(padded_bytes, b"\0"), None)

    def decrypt(self, datagram: bytes) -> bytes:
        """Empty unless it is genuine."""
        if len(datagram) < OVERHEAD_BYTES:
            return b""
        sender = datagram[:SENDER_BYTES]
        known = self._known.get(sender)
        key = known or self._key_of(sender)
        try:
            body = key.decrypt(datagram[SENDER_BYTES:HEAD_BYTES], datagram[HEAD_BYTES:], None)
        except InvalidTag:
            return b""
        if known is None:  # only now, so that forgeries push no sender out
            if len(self._known) >= KNOWN_SENDERS:
                self._known.clear()
            self._known[sender] = key
        return body[: datagram[HEAD_BYTES - 2] << 8 | datagram[HEAD_BYTES - 1]]

    def _key_of(self, sender: bytes) -> AESGCM:
        return AESGCM(blake3(sender, key=self._root_key).digest())
