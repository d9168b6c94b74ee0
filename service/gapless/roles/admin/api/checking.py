"""Turns untrusted values into a request type, or says what is allowed."""

from typing import Any, TypeVar

import msgspec

from gapless.config.loading import explain
from gapless.roles.admin.errors import InvalidError

Body = TypeVar("Body", bound=msgspec.Struct)


def checked(values: Any, kind: type[Body], from_text: bool = False) -> Body:
    """`from_text` lets numbers and truth values come as text, as they do in a query or a CSV file."""
    try:
        return msgspec.convert(values, kind, strict=not from_text)
    except msgspec.ValidationError as error:
        raise InvalidError(explain(str(error), kind).removeprefix("top level: ")) from None
