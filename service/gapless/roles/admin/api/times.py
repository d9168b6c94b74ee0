"""The times of reports, as the API gives them."""

from datetime import UTC, datetime
from functools import lru_cache


@lru_cache(maxsize=1)  # the reports of one batch share their time
def time_text(time_ns: int) -> str:
    seconds, nanoseconds = divmod(time_ns, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}Z"
