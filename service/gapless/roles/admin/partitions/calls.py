"""What partition 0 asks of another partition's admin process."""

from typing import Any, Generic, Literal, TypeVar, get_args

from msgspec import Struct

from gapless.config.admin import InstrumentSettings
from gapless.config.fields import split_address
from gapless.domain import changes
from gapless.roles.admin.api import requests
from gapless.roles.admin.endpoints.accounts import BalanceShare
from gapless.roles.admin.endpoints.catalog import ENDPOINTS
from gapless.rpc.call import Call, WithBlob

ADMIN = "admin process"
Kind = Literal["asset", "account"]
Spec = changes.AssetSet | changes.AccountSet | changes.KeySet  # a key travels with its account
Day = tuple[int, bool]  # its number, and whether it has ended
Version = tuple[int, int]  # a term and a sequence number of partition 0
Result = TypeVar("Result")


def address_of(archiver: str, admin: str) -> str:
    """The port of `admin.listen` on the host of `archiver.listen`, which the other roles can reach."""
    return f"{split_address(archiver)[0]}:{split_address(admin)[1]}"


class Outcome(WithBlob):
    """With status 200 the blob is the result as JSON, and otherwise the refusal's text."""

    status: int


class PartitionCall(Call[Outcome], Generic[Result]):
    @classmethod
    def reply_type(cls) -> Any:
        return Outcome

    def result_type(self) -> Any:
        return get_args(self.__orig_bases__[0])[0]  # type: ignore[attr-defined]

    def is_change(self) -> bool:
        return False


class ApiRequest(PartitionCall[Any]):
    """The arguments are those of the endpoint's function, whose signature gives their types."""

    method = "request"
    http_method: str
    path: str
    arguments: dict[str, Any]

    def result_type(self) -> Any:
        return ENDPOINTS[self.http_method, self.path].handler.__annotations__["return"]

    def is_change(self) -> bool:
        return self.http_method != "GET"


class CountOrders(PartitionCall[list[int]]):
    method = "count_orders"
    accounts: list[int]


class GetBalanceShare(PartitionCall[BalanceShare]):
    method = "balance_share"
    account: int


class ReleaseSymbol(PartitionCall[None]):
    """Refused unless the symbol may be listed like this on another partition."""

    method = "release_symbol"
    actor: str
    listing: requests.NewInstrument

    def is_change(self) -> bool:
        return True


class Summary(Struct):
    run_id: str  # differs after each start of the follower
    has_lost_records: bool
    counts: dict[Kind, int]
    digests: dict[Kind, list[str]]
    day: Day


class GetSummary(PartitionCall[Summary]):
    method = "summary"
    version: Version


class GetSpecs(PartitionCall[list[Spec]]):
    """The first assets and accounts beyond these numbers, with their keys."""

    method = "specs"
    beyond: dict[Kind, int]


class GetKeys(PartitionCall[list[changes.KeySet]]):
    method = "keys"
    accounts: list[int]


class Update(PartitionCall[bool]):
    """`specs` are those that may differ, each kind by rising number. False if the follower has started again."""

    method = "update"
    run_id: str
    version: Version
    specs: list[Spec]
    venue: changes.VenueSet
    day: Day
    calendar: dict[str, str]  # its memos, if they may differ


class Seed(PartitionCall[list[str]]):
    """Lists the entries of gapless.toml that are placed there, and returns the notes on them."""

    method = "seed"
    instruments: tuple[InstrumentSettings, ...]
