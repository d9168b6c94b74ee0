"""Encrypts a web key's secret. Signatures are checked with the secret itself, so a hash would not do.

The library is imported on first use, since it would slow the start of each role of a venue that has no web key.
"""

import re
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

from blake3 import blake3

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

NONCE_BYTES = 12
SEALED = re.compile(r"aesgcm\$([0-9a-f]{24})\$((?:[0-9a-f]{2}){17,256})")


def seal(roles_secret: bytes, key: str, secret: str) -> str:
    """The key's name is authenticated too, so the result is no use in another key's row."""
    nonce = secrets.token_bytes(NONCE_BYTES)
    return f"aesgcm${nonce.hex()}${_cipher(roles_secret).encrypt(nonce, secret.encode(), key.encode()).hex()}"


def unseal(roles_secrets: Sequence[bytes], key: str, sealed: str) -> str:
    """Empty unless it was sealed under one of them."""
    from cryptography.exceptions import InvalidTag

    if parts := SEALED.fullmatch(sealed):
        for cipher in map(_cipher, roles_secrets):
            try:
                return cipher.decrypt(bytes.fromhex(parts[1]), bytes.fromhex(parts[2]), key.encode()).decode()
            except InvalidTag:
                continue
    return ""


def _cipher(roles_secret: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(blake3(roles_secret, derive_key_context="gapless 1 web key secrets").digest())
