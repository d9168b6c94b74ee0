"""Several keys of one account, and orders that keep their id and their fills for life."""

import pytest
from msgspec.structs import replace as changed

from gapless.domain import changes, keys, kinds, limits, snapshot
from gapless.domain.client_ids import FINISHED, ClientIds, fingerprint
from gapless.entry import access, lease
from gapless_protocol import codes, mold, rejections, soup
from tests.engine.keys import Client, add_key, side_client, told
from tests.engine.venue import UNTIL_CANCELED, USD, iceberg
from tests.wire import cancel, enter, replace, units

CARRIED = codes.FIRST_CARRIED_REF
LONGEST = "x" * 63 + "1"


def client(venue, trader, kind="fix", **settings):
    return Client(venue, trader, add_key(venue, trader, kind, **settings).key)


def brief(reports, *names):
    return [tuple(getattr(report, name) for name in names) for report in reports]


def history(venue):
    at, found = 0, []
    while at < len(venue.history):
        found.append(told(venue.history, at))
        at = mold.block_end(venue.history, at)
    return [report for report in found if report]


def open_owners(venue, trader):
    return [order.owner() for order in venue.ledger.account(trader.number).open_orders()]


def test_keys_number_and_hear_their_own_orders_on_one_balance(venue):
    a = venue.trader("1000", 0)
    fix, web = client(venue, a), client(venue, a, "web")
    copy = Client(venue, a, add_key(venue, a, read_only=True).key, hears_account=True)
    assert a.send(enter(1, "B", 40, "10")) == [("A", 1, 40)]
    assert brief(fix.enter("one", "B", 40, "10"), "kind", "ref") == [(kinds.ACCEPTED, 1)]
    assert brief(web.enter("one", "B", 20, "10"), "kind", "ref") == [(kinds.ACCEPTED, 1)]
    (rejected,) = web.enter("two", "B", 1, "9.5")
    asked = rejections.INSUFFICIENT_FUNDS, "two", 1, codes.BUY, 1, units("9.5")
    assert brief([rejected], "reason", "client_id", "instrument", "side", "quantity", "price") == [asked]
    assert (a.events(), fix.read(), a.funds(USD)) == ([], [], (units("1000"), units("1000")))
    assert [report.key_number for report in copy.read()] == [0, 2, 3, 3]
    assert brief(copy.enter("mine", "S", 1, "10"), "kind") == [(kinds.REJECTED,)]
    assert brief(copy.cancel("no", 1), "reason") == [(rejections.READ_ONLY_KEY,)]
    assert open_owners(venue, a) == [0, 2, 3]


def test_a_replay_has_only_the_messages_of_its_key(venue, a):
    a.send(enter(1, "B", 1, "10"))
    client(venue, a).enter("other", "B", 2, "10")
    a.send(enter(2, "B", 3, "10"))
    a.disconnect()
    a.closed, a.connection = False, venue.port.connect(a, "test", venue.now_ns)
    assert [event for event in a.send(login(a, 1)) if event[0] == "A"] == [("A", 1, 1), ("A", 2, 3)]


def login(trader, sequence):
    return soup.login_request(str(trader.number), "secret", "", sequence)


def test_an_order_keeps_its_id_and_fills_through_replaces_refills_and_days(venue, a, b):
    fix = client(venue, a)
    (first,) = fix.enter(LONGEST, "B", 100, "10", iceberg(20) + UNTIL_CANCELED)
    b.send(enter(1, "S", 30, "10"))
    assert brief(fix.read(), "kind", "filled") == [(kinds.EXECUTED, 20), (kinds.REFILLED, 20), (kinds.EXECUTED, 30)]
    (second,) = fix.replace("second", 90, "11", old_client_id=LONGEST, appendage=UNTIL_CANCELED)
    assert brief([second], "client_id", "old_client_id", "quantity", "open") == [("second", LONGEST, 90, 60)]
    venue.next_day()
    venue.restart()
    fix = Client(venue, a, fix.session.key_number)
    b.login().send(enter(1, "S", 10, "11"))
    fix.replace("third", 100, "9", order_id=first.order_id)
    (last,) = fix.cancel("enough", old_client_id="third")
    value = 30 * units("10") + 10 * units("11")
    ending = "enough", "third", 100, 0, 40, value, units("9"), first.entered_ns
    names = "client_id", "old_client_id", "quantity", "open", "filled", "value", "price", "entered_ns"
    assert brief([last], *names) == [ending]
    assert {report.order_id for report in history(venue) if report.key_number == 2} == {first.order_id}


def test_a_plain_order_has_details_only_once_it_has_a_history(venue, a, b):
    a.send(enter(1, "S", 10, "10"), enter(2, "S", 10, "12"))
    b.send(enter(1, "B", 25, "12"))
    b.send(replace(1, 2, 30, "11"), cancel(2))
    theirs = [report for report in history(venue) if report.side == codes.BUY and report.kind != kinds.MOVED]
    sums = [(0, 0), (10, units("100")), *[(20, units("220"))] * 3]
    assert brief(theirs, "filled", "value") == sums
    assert brief(theirs, "order_id", "quantity") == [(3, 25)] * 3 + [(3, 30)] * 2


def test_another_key_cancels_and_replaces_by_id_and_the_order_stays_with_its_own(venue, a):
    a.send(enter(1, "B", 10, "10"))
    fix = client(venue, a)
    (echo,) = fix.replace("mine", 15, "9", order_id=1)
    assert brief([echo], "kind", "client_id", "order_id", "open") == [(kinds.REPLACED, "mine", 1, 15)]
    assert (a.events(), a.orders()) == ([("U", 1, 1, 15)], {1: 15})
    assert brief(fix.cancel("stop", order_id=1), "kind", "client_id") == [(kinds.CANCELED, "stop")]
    assert a.events() == [("C", 1, 15, "U")]
    assert fix.session.stream.last_ref == fix.session.stream.sent == 2


def test_no_key_reaches_the_orders_of_another_account(venue, a, b):
    b.send(enter(1, "B", 10, "10"))
    fix = client(venue, a)
    for order_id in (1, -1, 2**63 - 1):
        assert brief(fix.cancel("x", order_id), "reason", "order_id") == [(rejections.UNKNOWN_ORDER, order_id)]
    assert b.orders() == {1: 10}


def test_what_changes_nothing_is_recorded_as_refused_and_ouch_stays_silent(venue, a):
    a.send(enter(1, "B", 10, "10"))
    assert a.send(cancel(7), cancel(1, 10), replace(0, 2, 5, "10")) == []
    refused = [report for report in history(venue) if report.kind == kinds.REFUSED]
    assert brief(refused, "command", "reason", "order_id", "open") == [
        (kinds.CANCEL, rejections.UNKNOWN_ORDER, 0, 0),
        (kinds.CANCEL, rejections.NO_CHANGE, 1, 10),
        (kinds.REPLACE, rejections.UNKNOWN_ORDER, 0, 0),
    ]
    assert a.send(enter(2, "B", 1, "10", symbol="NOPE")) == [("J", 2, rejections.INVALID_SYMBOL)]
    assert brief(history(venue)[-1:], "symbol", "quantity", "price") == [("NOPE", 1, units("10"))]


def test_an_invalid_replace_of_a_fix_key_is_refused_and_leaves_the_order(venue, a):
    fix = client(venue, a)
    fix.enter("one", "B", 10, "10")
    refusal = kinds.REFUSED, rejections.INVALID_QUANTITY, "two", "one", 10
    names = "kind", "reason", "client_id", "old_client_id", "open"
    assert brief(fix.replace("two", 0, "10", old_client_id="one"), *names) == [refusal]
    assert brief(fix.replace("two", 5, "10", old_client_id="none"), "reason") == [(rejections.UNKNOWN_ORDER,)]
    assert brief(fix.enter(LONGEST + "2", "B", 1, "1"), "reason") == [(rejections.INVALID_CLIENT_ID,)]


@pytest.mark.parametrize(("kind", "next_day"), [("fix", 0), ("web", rejections.REPEATED_CLIENT_ID)])
def test_a_repeated_client_id_is_refused_even_if_the_first_order_took_the_funds(venue, kind, next_day):
    a = venue.trader("100", 0)
    key = client(venue, a, kind)
    venue.paused = True
    key.enter("once", "B", 10, "10")
    key.enter("once", "B", 10, "10")
    venue.resume()
    assert brief(key.read(), "reason") == [(0,), (rejections.REPEATED_CLIENT_ID,)]
    key.replace("", 5, "10", old_client_id="once")
    key.cancel("", old_client_id="once")
    venue.restart()
    assert brief(key.enter("once", "B", 1, "10"), "reason") == [(rejections.REPEATED_CLIENT_ID,)]
    venue.next_day()
    assert brief(Client(venue, a, key.session.key_number).enter("once", "B", 1, "10"), "reason") == [(next_day,)]


def mark_of(text):
    return fingerprint(text, 0, len(text))


def test_the_last_finished_ids_are_remembered_and_open_ones_always():
    used = ClientIds()
    used.start_index()
    used.open(b"open", 7)
    texts = [b"order-%d" % number for number in range(limits.REMEMBERED_CLIENT_IDS + 2)]
    for text in texts:
        used.finish(mark_of(text), 0)
    assert [used.find(text) for text in (b"open", *texts[:3], texts[-1])] == [7, 0, 0, FINISHED, FINISHED]
    assert used.oldest_first()[::2] == [mark_of(text) for text in texts[2:]]


def test_an_id_that_is_used_again_on_a_new_day_outlives_its_old_place():
    used = ClientIds()
    used.start_index()
    for text in (b"finished", b"open", b"unused"):
        used.finish(mark_of(text), 0)
    used.forget_finished()
    assert (used.find(b"finished"), used.oldest_first()) == (0, [])
    used.open(b"open", 7)
    today = [mark_of(b"finished"), *range(1, limits.REMEMBERED_CLIENT_IDS)]
    for mark in today:
        used.finish(mark, 0)
    assert [used.find(text) for text in (b"finished", b"open", b"unused")] == [FINISHED, 7, 0]
    assert used.oldest_first()[::2] == today
    used.finish(0, 0)
    assert used.find(b"finished") == 0


def test_the_numbers_of_a_web_key_wrap_around_those_in_use(venue, a):
    web = client(venue, a, "web")
    web.enter("first", "B", 1, "10")
    account = snapshot.load(snapshot.dump(venue.ledger)).account(a.number)
    stream = account.stream(web.session.key_number)
    stream.last_ref = CARRIED - 1
    assert account.next_order_key(stream) == stream.key_number << 32 | 2


def test_a_disconnect_cancels_the_orders_of_its_own_key_alone(venue):
    a = venue.trader(cancel_on_disconnect=True)
    careful, side = client(venue, a, cancel_on_disconnect=True), side_client(venue, a)
    a.send(enter(1, "B", 1, "10"))
    careful.enter("x", "B", 1, "10")
    side.enter("", "B", 1, "10")
    assert side_client(venue, a).ending == lease.IN_USE
    a.disconnect()
    assert (open_owners(venue, a), careful.ending, side.ending) == ([1, 2], None, None)
    a.login().send(enter(2, "B", 1, "10"))
    careful.close()
    side.close()
    assert (open_owners(venue, a), a.closed) == ([0, 1], False)
    venue.change(changes.Retired(venue.partition.source))
    assert open_owners(venue, a) == [keys.SIDE_SESSION]


def test_a_shared_key_disconnects_with_its_last_session(venue, a):
    number = add_key(venue, a, "web", cancel_on_disconnect=True).key
    first, second = Client(venue, a, number, ""), Client(venue, a, number, "")
    first.enter("x", "B", 1, "10")
    first.close()
    assert open_owners(venue, a) == [number]
    second.close()
    assert open_owners(venue, a) == []


def test_mass_cancel_and_disable_belong_to_the_key(venue, a):
    fix = client(venue, a)
    a.send(enter(1, "B", 1, "10"))
    fix.enter("x", "B", 1, "10")
    fix.control(kinds.MASS_CANCEL)
    fix.control(kinds.DISABLE)
    assert brief(fix.enter("y", "B", 1, "10"), "reason") == [(rejections.ENTRY_DISABLED,)]
    assert (a.send(enter(2, "B", 1, "10")), open_owners(venue, a)) == ([("A", 2, 1)], [0, 0])
    fix.control(kinds.MASS_CANCEL_ACCOUNT)
    assert open_owners(venue, a) == []


def test_revoking_ends_that_key_for_good_and_a_new_password_spares_it(venue, a):
    key = add_key(venue, a, cancel_on_disconnect=True)
    fix = Client(venue, a, key.key)
    fix.enter("x", "B", 1, "10")
    venue.change(changes.Noted("password changed", a.number, ends_sessions=True))
    assert (a.closed, fix.ending) == (True, None)
    a.login()
    venue.change(changed(key, revoked=True))
    assert (fix.ending, a.closed, open_owners(venue, a)) == (access.REVOKED, False, [])
    assert Client(venue, a, key.key).ending == access.REVOKED
    assert "for good" in venue.attempt(key)
    assert "taken" in venue.attempt(changed(key, key=3, name=key.name.upper()))
    assert "next key is number 3" in venue.attempt(changed(key, key=4, name="new"))
    assert "networks" in venue.attempt(changed(key, key=3, name="new", networks=("10.0.0.1/8",)))


def test_a_carried_number_never_names_two_orders(venue, a):
    a.send(*(enter(ref, "B", ref, "10", appendage=UNTIL_CANCELED) for ref in (1, 2, 3)))
    venue.next_day()
    a.login().send(cancel(CARRIED), cancel(CARRIED + 2), enter(1, "B", 4, "10", appendage=UNTIL_CANCELED))
    venue.restart()
    venue.next_day()
    assert a.orders() == {CARRIED + 1: 2, CARRIED + 3: 4}
