"""Remembers every report that left the engine, and holds each role to it."""

from collections import Counter, defaultdict

from librt.strings import BytesWriter

from gapless.domain import changes, kinds, snapshot
from gapless.domain.codecs import commands, order_fields, reports
from gapless.domain.ledger import Ledger, change_in
from gapless.domain.limits import TURN_REPORTS
from gapless.domain.order_report import OrderReport
from gapless.engine.budget import COMMAND_REPORTS
from gapless.journal import files
from gapless.journal.reader import Reader
from gapless.ports.ouch.replies import write_reply
from gapless_protocol import mold, rejections
from gapless_protocol.codecs import soup as framing
from tests.simulation.world import require

OVERRUN_REPORTS = 24
FILL_REPORTS = 5  # both sides, the fee, the tax and a refill
KIND_NAMES = {
    getattr(kinds, name): name.lower().replace("_", " ")
    for name in "REPLACED CARRIED MODIFIED PREVENTED EXECUTED REFILLED MASS_CANCELED FEE INDICATIVE CROSSED".split()  # noqa: SIM905
}


def split(blocks, at=0):
    found = []
    while at < len(blocks):
        end = mold.block_end(blocks, at)
        found.append(blocks[at:end])
        at = end
    return found


def records(disk):
    reader = Reader(disk)
    reader.seek(_first_seq(disk))
    return iter(reader.next, None)


def _first_seq(disk):
    """A standby's journal may begin at a checkpoint."""
    return files.numbers(disk, files.SEGMENT)[0]


def own_state(ledger, account):
    """Without the empty balances that only another partition's share has brought in."""
    state = snapshot.dump_account(account)
    return snapshot.dump_account(snapshot.load_account(ledger, state)) if account.shares else state


class Witness:
    def __init__(self, venue):
        self.world = venue.world
        self.venue = venue
        self.ledger = Ledger()
        self.stream = []
        self.streams = {}  # by term: history as that term's engine knew it
        self.days = {}  # by session: the first session of its day
        self.attached = set()  # each account as it was at each of its attachments
        self.may_lose = False  # `ack = "memory"`, and unsynced data may be gone
        self.losses = 0
        self.lowered_credit = set()  # accounts
        self.lost_sessions = set()

    def on_recovery(self, ledger):
        disk = self.venue.disk
        stored = self.stream[: _first_seq(disk) - 1]
        stored += [report for record in records(disk) for report in split(record.data, record.reports_at)]
        before, sessions_before = self.ledger, set(self.days)
        has_lost = stored[: len(self.stream)] != self.stream
        require(self.may_lose or not has_lost, "nothing acknowledged is lost", f"{before.seq} reports had left")
        self.may_lose = False
        self.stream, self.ledger = ([], Ledger()) if has_lost else (self.stream, before)
        self.on_release(b"".join(stored[len(self.stream) :]))
        self.streams[ledger.position().term] = self.stream
        require(snapshot.dump(ledger) == snapshot.dump(self.ledger), "recovery gives the fold of the whole journal")
        if has_lost:
            self._on_loss(before, sessions_before)

    def on_release(self, blocks):
        ledger = self.ledger
        for report in split(blocks):
            self.stream.append(report)
            kind = reports.header_kind(report, 0)
            session = ledger.session
            ledger.apply(report, 0)
            self.on_report(kind, report)
            if kind == kinds.CHANGED and isinstance(credit := change_in(report, 0), changes.CreditSet):
                self._on_credit(credit)
            if kind == kinds.CHANGED and ledger.session != session:
                same_day = session and ledger.day_first_seq != ledger.seq
                self.days[ledger.session] = self.days[session] if same_day else ledger.session

    def on_report(self, kind, report):
        if kind == kinds.ATTACHED:
            self.note_state(self.ledger.account(reports.header_account(report, 0)))
        elif kind == kinds.IGNORED:  # a login to an account that its gateway holds already starts at such an answer
            for account in self.ledger.all_accounts():
                if account.owner == reports.header_source(report, 0):
                    self.note_state(account)

    def note_state(self, account):
        self.attached.add((self.ledger.position(), snapshot.dump_account(account)))

    def on_delivery(self, term, first_seq, blocks):
        delivered = split(blocks)
        released = self.streams[term][first_seq - 1 : first_seq - 1 + len(delivered)]
        require(delivered == released, "a consumer gets only what the engine released", first_seq)

    def on_login(self, ledger, account):
        state = ledger.position(), own_state(ledger, account)
        require(state in self.attached, "a login starts from the account's true state", account.spec.name, ledger.seq)

    def changes(self):
        return (change_in(report, 0) for report in self.stream if reports.header_kind(report, 0) == kinds.CHANGED)

    def sessions(self):
        return [change.session for change in self.changes() if getattr(change, "session", None)]

    def messages(self):
        """What the journal owes each client, by day and stream."""
        owed, day = defaultdict(list), ""
        for report in self.stream:
            kind = reports.header_kind(report, 0)
            if kinds.is_for_client(kind):
                out = BytesWriter()
                write_reply(out, report, 0, self.ledger.id_base)
                owed[day, reports.header_stream(report, 0)].append(out.getvalue()[framing.HEADER_SIZE :])
            elif kind == kinds.CHANGED and (session := getattr(change_in(report, 0), "session", None)):
                day = self.days[session]
        return owed

    def check_transfers(self, confirmed):
        applied = Counter(change.id for change in self.changes() if isinstance(change, changes.Transfer))
        require(set(applied.values()) <= {1}, "a transfer applies once", applied.most_common(1))
        for name, losses in confirmed:
            require(name in applied or losses < self.losses, "a confirmed transfer is in the journal", name)

    def check_pretrade(self):
        """The engine's own look at funds would hide a gateway's mistake, so it must never be what says no."""
        for record in records(self.venue.disk):
            batch = record.commands()
            sent = split(batch, commands.BATCH_SIZE)
            for report in split(record.data, record.reports_at):
                if reports.header_source(report, 0):
                    command = sent[reports.header_number(report, 0) - commands.batch_first_number(batch, 0)]
                    self._check_answer(command, report)

    def check_turns(self):
        """A step that cannot stop halfway may run over, such as an account's carried orders.

        The fills that make up a minimum quantity are such a step, and have a limit of their own.
        """
        most, order, lots_wanted = TURN_REPORTS, OrderReport(0), {}
        for record in records(self.venue.disk):
            made = split(record.data, record.reports_at)
            for report in made[:1]:
                if reports.header_kind(report, 0) == kinds.CHANGED:
                    most = getattr(change_in(report, 0), "turn_reports", most)
            made = [report for report in made if reports.header_kind(report, 0) != kinds.COPIED]
            sent = len(split(record.commands(), commands.BATCH_SIZE))
            allowed = most + COMMAND_REPORTS * sent + OVERRUN_REPORTS
            for report in made:
                if not order.read(report, 0):
                    continue
                if kinds.places_order(order.kind):
                    lots_wanted[order.order_id] = order.options.min_quantity
                elif order.kind == kinds.EXECUTED and lots_wanted.get(order.order_id, 0) > 0:
                    lots_wanted[order.order_id] -= order.last_quantity
                    allowed += FILL_REPORTS
            require(len(made) <= allowed, "a turn is short", len(made), sent)

    def count_paths(self):
        reached = self.world.reached
        for report in self.stream:
            kind = reports.header_kind(report, 0)
            if kinds.is_aside(kind):
                reached["report: refused" if kind == kinds.REFUSED else "report: echoed"] += 1
            elif kind in KIND_NAMES:
                reached[f"report: {KIND_NAMES[kind]}"] += 1
            elif kind == kinds.REJECTED:
                reached[f"rejected: {rejections.NAMES[reports.rejected_reason(report, 0)]}"] += 1
            elif kind == kinds.CANCELED:
                reached[f"canceled: {chr(reports.reduced_reason(report, 0))}"] += 1
        reached.update(f"change: {type(change).__name__}" for change in self.changes())
        reached["reports"] += len(self.stream)

    def _on_credit(self, credit):
        if credit.amount < self.ledger.account(credit.account).highest_credit(credit.asset):
            self.lowered_credit.add(credit.account)

    def _on_loss(self, before, sessions_before):
        ledger = self.ledger
        self.world.note("acknowledged reports lost, as ack = memory allows")
        self.losses += 1
        require(ledger.session not in sessions_before, "lost history ends the session", ledger.session)
        goes_on = ledger.last_match >= before.last_match and ledger.last_order_id >= before.last_order_id
        require(goes_on, "no order or trade number is used twice", before.last_order_id, ledger.last_order_id)
        # Under any name of today, or of a day that is gone, a client may have heard what is now lost.
        renamed_days = {day for name, day in self.days.items() if name not in sessions_before}
        whole_days = {self.days[name] for name in self.sessions()} - renamed_days
        self.lost_sessions |= {name for name in sessions_before if self.days[name] not in whole_days}

    def _check_answer(self, command, report):
        kind, answer = commands.header_kind(command, 0), reports.header_kind(report, 0)
        if kind not in (kinds.ENTER, kinds.REPLACE):
            return
        if answer == kinds.IGNORED and kind == kinds.ENTER:
            self.world.reached["order of an earlier attachment ignored"] += 1
        elif answer == kinds.REJECTED and reports.rejected_reason(report, 0) == rejections.INSUFFICIENT_FUNDS:
            at = commands.HEADER_SIZE if kind == kinds.ENTER else commands.REPLACE_SIZE
            unpriced = order_fields.order_pricing(command, at) == kinds.MARKET_UNCOLLARED
            is_lowered = (
                reports.header_account(report, 0) in self.lowered_credit
            )  # perhaps while the order was on its way
            # The simulated operator sends a bust straight to the engine, which is then the first to know of it.
            is_adjusted = self.ledger.adjustments.busts or self.ledger.adjustments.actions
            require(
                unpriced or is_lowered or is_adjusted,
                "a gateway passes only what the account can pay",
                order_fields.order_ref(command, at),
            )
