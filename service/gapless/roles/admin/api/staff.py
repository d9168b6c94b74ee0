"""Staff and their rights, as the API takes and gives them."""

from typing import Annotated, Literal, get_args

from msgspec import Struct

from gapless.config.fields import Section, doc

Right = Literal["read", "accounts", "money", "market", "everything"]
RIGHTS: tuple[Right, ...] = get_args(Right)


class NewStaff(Section, frozen=True):
    name: Annotated[
        str,
        doc(
            "recorded with each change: up to 48 letters, digits and ._@+-",
            pattern=r"^[A-Za-z0-9][A-Za-z0-9._@+-]{0,47}\Z",
        ),
    ]
    rights: Annotated[
        tuple[Right, ...], doc(f"any of {', '.join(RIGHTS)}; each can read", min_length=1, max_length=len(RIGHTS))
    ] = ("read",)


class Staff(Struct):
    name: str
    rights: tuple[Right, ...]
    added_by: str
    revoked: bool


class StaffToken(Staff):
    """The token is shown this once."""

    token: str
