"""The store's tables, and the statements that keep its candles.

Many rows go in or out as one JSON value. With a step of SQLite for each, the store's thread would wait for the
interpreter's lock each time.
"""

from gapless_protocol.marketdata.candles import DAY_S, HOUR_S, MINUTE_S

VERSION = 1
WIDTHS_S = 1, MINUTE_S, 15 * MINUTE_S, HOUR_S, DAY_S  # each is summed from the one before
SUMS = "lots", "value_upper", "value_lower", "bought_lots", "bought_upper", "bought_lower", "trades"
FIGURES = "open", "high", "low", "close", *SUMS, "first_id", "last_id"

SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE progress (only INTEGER PRIMARY KEY, json BLOB NOT NULL);
CREATE TABLE listings (number INTEGER PRIMARY KEY, json BLOB NOT NULL);
-- A run's key counts the bytes of all runs up to it, so the oldest can be dropped by size.
CREATE TABLE runs (bytes INTEGER PRIMARY KEY, listing, first_id, last_id, last_ns, trades BLOB NOT NULL);
CREATE INDEX runs_by_id ON runs (listing, last_id);
CREATE TABLE candles (
    width INTEGER, listing INTEGER, start INTEGER, {", ".join(FIGURES)}, PRIMARY KEY (width, listing, start)
) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


def _cell(place: int) -> str:
    return f"json_extract(value, '$[{place}]')"


def _summed(start: str) -> str:
    """The figures of a group of candles. A price rides below its candle's place in the group, to find the ends."""
    placed = f"(start - ({start})) << 32"
    ends = f"min({placed} | open) & 0xFFFFFFFF, max(high), min(low), max({placed} | close) & 0xFFFFFFFF"
    return f"{ends}, {', '.join(f'sum({name})' for name in SUMS)}, ifnull(min(nullif(first_id, -1)), -1), max(last_id)"


ADD_RUNS = f"""
INSERT INTO runs SELECT {", ".join(map(_cell, range(5)))}, substr(:data, {_cell(5)} + 1, {_cell(6)})
FROM json_each(:rows)
"""
ADD_CANDLES = f"""
INSERT INTO candles SELECT :width, {", ".join(map(_cell, range(2 + len(FIGURES))))} FROM json_each(:rows) WHERE true
ON CONFLICT (width, listing, start) DO UPDATE SET
    high = max(high, excluded.high), low = min(low, excluded.low), close = excluded.close, last_id = excluded.last_id,
    {", ".join(f"{name} = {name} + excluded.{name}" for name in SUMS)}
"""
_NAMED = f"SELECT {_cell(0)} AS named, {_cell(1)} AS named_start FROM json_each(:rows)"
DROP_CANDLES = f"DELETE FROM candles WHERE width = :width AND (listing, start) IN ({_NAMED})"
SUM_CANDLES = f"""
INSERT INTO candles SELECT :width, named, named_start, {_summed("named_start")}
FROM ({_NAMED}) CROSS JOIN candles
WHERE width = :finer AND listing = named AND start >= named_start AND start < named_start + :width
GROUP BY named, named_start
"""
_GROUP = "start - (start + :zone) % :group"
READ_CANDLES = f"""
SELECT json_group_array(json(cells)) FROM (
    SELECT json_array({_GROUP}, {_summed(_GROUP)}) AS cells FROM candles
    WHERE width = :width AND listing = :listing AND start >= :start AND start < :end GROUP BY {_GROUP}
)
"""
DROP_OLD_CANDLES = "DELETE FROM candles WHERE width = ? AND listing IN (SELECT number FROM listings) AND start < ?"
