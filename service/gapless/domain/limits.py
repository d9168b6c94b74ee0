"""Bounds that keep every sum exact, every table inside memory, and every command short."""

from typing import Final

MAX_SUPPLY: Final = 10**36  # of one asset, in its smallest unit; also the most that an order may hold
MAX_LOT: Final = 5 * 10**26  # so that the largest sell holds no more than that
MAX_COUNT: Final = 10**18
MAX_DECIMALS: Final = 30  # of an asset, and of a price
PARTS: Final = 1_000_000  # rates, bands and collars are in parts per million
MAX_FEE_RATE: Final = 100_000
MAX_CREDIT: Final = 10**30  # of one account in one asset, so that all credit together is within MAX_SUPPLY
MAX_TICK_ROWS: Final = 20
MAX_ASSETS: Final = 65_000
MAX_INSTRUMENTS: Final = 65_000
MAX_ACCOUNTS: Final = 1_000_000
MAX_KEYS: Final = 100  # of one account, not counting the revoked
LAST_KEY: Final = 2_047  # an account's key numbers are never used again
MAX_FIRM_READERS: Final = 4  # a firm's read-only keys; each gets a copy of every report of the firm's orders
MAX_NETWORKS: Final = 16  # of one key
REMEMBERED_CLIENT_IDS: Final = 20_000  # of one key's finished orders
MAX_LOTS_IN_LIFE: Final = 2_000_000_000  # that one order may fill, over all its replaces and days
MAX_OPEN_ORDERS: Final = 10_000_000  # in the venue
DEFAULT_ACCOUNT_OPEN_ORDERS: Final = 1_000_000
MAX_ICEBERG_REFILLS: Final = 1_000
MAX_LIFETIME_S: Final = 86_399
MAX_PROVIDERS: Final = 16
REMEMBERED_TRANSFERS: Final = 1_000_000
MAX_ACTIONS: Final = 100_000  # splits and dividends
MAX_SPLIT_RATIO: Final = 1_000_000
MAX_ACTION_INSTRUMENTS: Final = 500  # that trade its asset
MAX_BUSTS: Final = 1_000_000
MAX_CHANGE_BYTES: Final = 1_200  # so that its report fits in an Ethernet datagram
MAX_VALUE_LIMITS: Final = 16  # assets named in one account's value limit
MAX_PENDING_FILTERS: Final = 10_000  # pairs of instrument and group among one account's unfinished mass cancels
MAX_PENDING_PER_FILTER: Final = 64
MAX_PENDING_PHASES: Final = 4  # of one instrument; their report must fit in a datagram
MAX_FILLS_FOR_MINIMUM: Final = 5_000
MAX_STOPS_IN_WAVE: Final = 1_000  # on each side
MAX_INDICATIVE_LEVELS: Final = 10_000  # on each side
TURN_REPORTS: Final = 10_000  # what a batch may cause at once, beyond a few reports for each command

# Raise it with any change to what a journal stores, or to the reports that a command gives.
JOURNAL_VERSION: Final = 2
