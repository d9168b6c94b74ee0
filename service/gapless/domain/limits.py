"""Bounds that keep every sum inside 64 bits, and every table inside memory."""

from typing import Final

MAX_SUPPLY: Final = 10**18  # of one asset, in its smallest unit; also the most that an order may hold
MAX_DECIMALS: Final = 12
PARTS: Final = 1_000_000  # rates, bands and collars are in parts per million
MAX_FEE_RATE: Final = 100_000
MAX_ASSETS: Final = 65_000
MAX_INSTRUMENTS: Final = 65_000
MAX_ACCOUNTS: Final = 1_000_000
MAX_OPEN_ORDERS: Final = 10_000_000  # in the venue
DEFAULT_ACCOUNT_OPEN_ORDERS: Final = 1_000_000
MAX_ICEBERG_REFILLS: Final = 1_000
MAX_LIFETIME_S: Final = 86_399
MAX_PROVIDERS: Final = 16
REMEMBERED_TRANSFERS: Final = 1_000_000
MAX_CHANGE_BYTES: Final = 1_200  # so that its report fits in an Ethernet datagram
