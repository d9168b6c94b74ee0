"""Salted scrypt hashes. SoupBinTCP compares passwords without regard to case, so they are hashed in capitals."""

import hashlib
import hmac
import re
import secrets

from gapless.errors import Refusal

BLOCK_SIZE = 8
SALT_BYTES = 16
MAX_MEMORY = 1 << 28
PASSWORD = re.compile(r"[!-~]([ -~]{0,8}[!-~])?")
HASH = re.compile(r"scrypt\$([4-9]|1[0-7])\$([0-9a-f]{32})\$([0-9a-f]{64})")


def check_password(password: str) -> None:
    if not PASSWORD.fullmatch(password):
        raise Refusal("a password is 1 to 10 ASCII characters with no space at either end: SoupBinTCP carries no more")


def hash_password(password: str, cost: int) -> str:
    salt = secrets.token_bytes(SALT_BYTES)
    return f"scrypt${cost}${salt.hex()}${_derive(password, cost, salt)}"


def unmatched_hash(cost: int) -> str:
    """No password matches it."""
    return f"scrypt${cost}${secrets.token_hex(SALT_BYTES)}${secrets.token_hex(32)}"


def cost_of(stored: str) -> int:
    return int(stored.split("$")[1])


def matches(password: str, stored: str) -> bool:
    parts = HASH.fullmatch(stored)
    return parts is not None and hmac.compare_digest(
        _derive(password, int(parts[1]), bytes.fromhex(parts[2])), parts[3]
    )


def _derive(password: str, cost: int, salt: bytes) -> str:
    secret = password.encode().upper()
    return hashlib.scrypt(secret, salt=salt, n=2**cost, r=BLOCK_SIZE, p=1, maxmem=MAX_MEMORY, dklen=32).hex()
