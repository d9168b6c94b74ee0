"""Who is calling: a holder of one of the two token files, or a member of staff.

Partition 0's journal holds a digest of each staff token, so the token outlives restarts and failovers.
"""

import hashlib
import hmac
import secrets
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gapless.config.home import ADMIN_TOKEN_FILE
from gapless.domain import changes
from gapless.domain.ledger import Ledger
from gapless.roles.admin.api.staff import RIGHTS, Right

MEMO = "staff "


class Member(Struct, frozen=True):
    name: str
    rights: tuple[Right, ...]
    added_by: str
    digest: str  # empty once revoked
    version: int = 1


class Caller(NamedTuple):
    rights: frozenset[Right]
    name: str = ""  # empty for a token file, whose holders name themselves


class Tokens:
    def __init__(self, ledger: Ledger, admin_token: str, read_token: str) -> None:
        self.ledger = ledger
        self._files = {
            _digest(admin_token): Caller(frozenset(RIGHTS)),
            _digest(read_token): Caller(frozenset({"read"})),
        }

    def caller(self, token: str) -> Caller | None:
        digest = _digest(token)
        if (caller := self._files.get(digest)) is not None:
            return caller
        found = member(self.ledger, token.rpartition(".")[0])
        if found is None or not hmac.compare_digest(found.digest, digest):
            return None
        return Caller(frozenset(RIGHTS if "everything" in found.rights else ("read", *found.rights)), found.name)

    def actor(self, claimed: str) -> str:
        """What a holder of the token file is recorded as. Only a member's own token gives that member's bare name."""
        name = claimed.strip()
        return claimed if member(self.ledger, name) is None else f"{name} ({ADMIN_TOKEN_FILE})"[:64]


def member(ledger: Ledger, name: str) -> Member | None:
    text = ledger.memos.get(MEMO + name.lower())
    return None if text is None else msgspec.json.decode(text, type=Member)


def members(ledger: Ledger) -> list[Member]:
    return [msgspec.json.decode(text, type=Member) for key, text in ledger.memos.items() if key.startswith(MEMO)]


def issue(name: str, rights: tuple[Right, ...], actor: str) -> tuple[Member, str]:
    token = f"{name}.{secrets.token_hex(32)}"
    return Member(name, rights, actor, _digest(token)), token


def record(one: Member, actor: str) -> changes.MemoSet:
    return changes.MemoSet(MEMO + one.name.lower(), msgspec.json.encode(one).decode(), actor=actor)


def _digest(token: str) -> str:
    # A token has 256 random bits, so a quick hash is as safe as a slow one.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
