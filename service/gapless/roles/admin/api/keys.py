"""Keys, as the API takes and shows them."""

from typing import Annotated

from msgspec import UNSET, Struct, UnsetType

from gapless.config.fields import Section, doc
from gapless.domain import limits
from gapless.domain.changes import KeyKind
from gapless.roles.admin.api.requests import AccountName, Limit

MAX_KEYS_AT_ONCE = 500  # so that the longest names fit in a request's body


class KeyEdit(Section, frozen=True, kw_only=True):
    """What is left out stays as it is."""

    networks: (
        Annotated[
            tuple[str, ...],
            doc("where it may be used from, such as 10.1.0.0/16; none for anywhere", max_length=limits.MAX_NETWORKS),
        ]
        | UnsetType
    ) = UNSET
    cancel_on_disconnect: Annotated[bool, doc("cancel its orders when its connection ends")] | UnsetType = UNSET


class NewKey(KeyEdit, frozen=True, kw_only=True):
    kind: Annotated[KeyKind, doc("the port that it is for (default: ouch)")] = "ouch"
    read_only: Annotated[bool, doc("it cannot trade")] = False
    for_firm: Annotated[bool, doc("it follows, or trades for, the accounts whose firm this account is")] = False


class NewKeys(NewKey, frozen=True, kw_only=True):
    accounts: Annotated[tuple[str, ...], doc("each gets one key", min_length=1, max_length=MAX_KEYS_AT_ONCE)]


class KeysQuery(Section, frozen=True):
    account: AccountName | UnsetType = UNSET
    after: Annotated[int, doc("the previous page's next", ge=0, lt=2**53)] = 0
    limit: Limit = 1_000


class Key(Struct):
    key: str
    account: str
    kind: KeyKind
    read_only: bool
    for_firm: bool
    networks: tuple[str, ...]
    cancel_on_disconnect: bool
    revoked: bool
    connected: bool


class KeySecret(Key):
    """The secret is shown this once."""

    secret: str


class Keys(Struct):
    """`next` is null on the last page."""

    keys: list[Key]
    next: int | None
