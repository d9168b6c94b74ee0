"""A second trader on every account, by key, and a firm's reader that follows them all."""

from gapless.domain import changes, copies, keys, kinds
from gapless.domain.codecs import reports
from tests.simulation.client import Client
from tests.simulation.operations import FIRM, NAMES
from tests.simulation.world import require

TRADING_KEYS = [changes.KeySet(account, keys.FIRST_KEY, f"KEY{account}", "ouch") for account in NAMES]
READING_KEY = changes.KeySet(FIRM, keys.FIRST_KEY + 1, "READER", "ouch", read_only=True, for_firm=True)


class KeyClient(Client):
    def __init__(self, venue, key):
        super().__init__(venue, key.account, key.name)
        self.key_number = key.key
        self.trading = not key.read_only

    def _gateway(self):
        """Mostly the one that has the account. Any other takes it from the account's other sessions."""
        chosen = super()._gateway()
        account = self.venue.witness.ledger.account(self.account)
        if chosen is None or account is None or (self.trading and self.world.chance(0.2)):
            return chosen
        serving = [gateway for gateway in self.venue.gateways if gateway and gateway.listening]
        return next((gateway for gateway in serving if gateway.core.source == account.owner), chosen)

    def _on_welcome(self, session, next_message):
        self.world.reached["logged in by key"] += 1
        super()._on_welcome(session, next_message)


def add_key_clients(venue):
    """Before the operator opens the venue."""
    venue.operator.keys = [*TRADING_KEYS, READING_KEY]
    venue.clients += [KeyClient(venue, key) for key in venue.operator.keys]


def check_copies(venue):
    owed, copied = [], []
    for report in venue.witness.stream if venue.operator.keys else ():
        kind = reports.header_kind(report, 0)
        if kind == kinds.COPIED:
            copied.append((copies.account_name(report, 0).decode(), report[copies.original_at(report, 0) :]))
        elif kinds.is_for_firm(kind) and reports.header_account(report, 0) in (FIRM, *venue.operator.members):
            owed.append((NAMES[reports.header_account(report, 0)], report))
    require(copied == owed, "a firm gets each report of its accounts once, and no other")
    venue.world.reached["report: copied"] += len(copied)
