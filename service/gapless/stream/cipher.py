"""AES-256-GCM for datagrams: a sender's id, the nonce, the encrypted body and padding, and the tag.

Each `Cipher` draws a random id, and encrypts under a key derived from it, and the nonce holds its count of
datagrams. So no key meets a nonce twice, whatever restarts, is sent again, or shares the secret. The nonce's last two
bytes are the size of the body.
"""

import secrets
from collections.abc import Callable
from typing import Final, final

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from librt.strings import BytesWriter, write_i32_be, write_i64_be
from mypy_extensions import i64

SENDER_BYTES: Final = 16
NONCE_BYTES: Final = 12
HEAD_BYTES: Final = SENDER_BYTES + NONCE_BYTES
OVERHEAD_BYTES: Final = HEAD_BYTES + 16
DATAGRAMS_PER_KEY: Final = 1 << 22  # at 64 KB each, within the bound that TLS 1.3 sets on one AES-GCM key
KNOWN_SENDERS: Final = 256
PADDING: Final = bytes(1 << 16)

Operation = Callable[[bytes, bytes, None], bytes]  # takes the nonce and the data


@final
class Cipher:
    def __init__(self, secret: bytes, purpose: str, datagrams_per_key: i64 = DATAGRAMS_PER_KEY) -> None:
        self._datagrams_per_key = datagrams_per_key
        self._root_key = blake3(secret, derive_key_context=f"gapless 1 encrypted {purpose}").digest()
        self._known: dict[bytes, Operation] = {}
        self._count: i64 = 0
        self._nonce = BytesWriter()
        self._sender = secrets.token_bytes(SENDER_BYTES)
        self._encrypt: Operation = self._key_of(self._sender).encrypt
        self._last_sender = self._sender
        self._decrypt: Operation = self._key_of(self._sender).decrypt  # of that sender's datagrams

    def encrypt(self, body: bytes, padded_bytes: int = 0) -> bytes:
        if self._count and self._count % self._datagrams_per_key == 0:
            self._sender = secrets.token_bytes(SENDER_BYTES)
            self._encrypt = self._key_of(self._sender).encrypt
        self._count += 1
        self._nonce.truncate(0)
        write_i32_be(self._nonce, 0)
        write_i64_be(self._nonce, self._count << 16 | len(body))
        nonce, encrypt = self._nonce.getvalue(), self._encrypt
        padded = body + PADDING[: padded_bytes - len(body)] if padded_bytes > len(body) else body
        return self._sender + nonce + encrypt(nonce, padded, None)

    def decrypt(self, datagram: bytes) -> bytes:
        """Empty unless it is genuine."""
        if len(datagram) < OVERHEAD_BYTES:
            return b""
        sender, decrypt = self._last_sender, self._decrypt
        if not datagram.startswith(sender):
            sender = datagram[:SENDER_BYTES]
            decrypt = self._known.get(sender) or self._key_of(sender).decrypt
        try:
            body = decrypt(datagram[SENDER_BYTES:HEAD_BYTES], datagram[HEAD_BYTES:], None)
        except InvalidTag:
            return b""
        if sender is not self._last_sender:  # only now, so that forgeries push no sender out
            if len(self._known) >= KNOWN_SENDERS:
                self._known.clear()
            self._last_sender = sender
            self._known[sender] = self._decrypt = decrypt
        return body[: datagram[HEAD_BYTES - 2] << 8 | datagram[HEAD_BYTES - 1]]

    def _key_of(self, sender: bytes) -> AESGCM:
        return AESGCM(blake3(sender, key=self._root_key).digest())
