"""The session layer alone."""

import pytest

from tests.fix import scripts
from tests.fix.wire import DATA

SCRIPTS = sorted((DATA / "sessions").glob("*.def"))
OURS = "8=FIX.4.4|35={}|34={}|49=ISLD|52=0|56=TW44|{}"
THEIRS = "8=FIX.4.4|35={}|34={}|49=TW44|52=<TIME>|56=ISLD|{}"
ORDER = "11=a|40=1|54=1|55=X|60=<TIME>|"


def theirs(kind, number, fields=""):
    return "I" + THEIRS.format(kind, number, fields)


def ours(kind, number, fields=""):
    return "E" + OURS.format(kind, number, fields)


def after_logon(*lines, piece=1 << 20):
    logon = ["iCONNECT", theirs("A", 1, "98=0|108=30"), ours("A", 1, "98=0|108=30")]
    scripts.run("\n".join([*logon, *lines]), piece)


@pytest.mark.skipif(not SCRIPTS, reason="needs QuickFIX's session scripts in ../shared/data/fix")
@pytest.mark.parametrize("path", SCRIPTS, ids=[path.stem for path in SCRIPTS])
def test_quickfix_script(path):
    scripts.run(path.read_text())
    scripts.run(path.read_text(), piece=1)


def test_the_runner_notices_a_wrong_answer():
    with pytest.raises(AssertionError, match="is not"):
        after_logon(theirs("1", 2, "112=a"), ours("0", 2, "112=b"))


@pytest.mark.parametrize(
    ("fields", "tag", "reason"),
    [
        ("40=2", 40, 13),
        ("9001=x", 9001, 0),
        ("20=0", 20, 0),
        ("150=0", 150, 2),
        ("44=", 44, 4),
        ("44=1e3", 44, 6),
        ("44=1.2.3", 44, 6),
        ("44=.", 44, 6),
        ("59=00", 59, 6),
        ("59=8", 59, 5),
        ("18=6 T", 18, 5),
        ("114=y", 114, 6),
        ("126=20270230-10:00:00", 126, 6),
        ("126=20270101-10:00:00.", 126, 6),
        ("453=2|448=a|447=D|452=1", 453, 16),
        ("453=1|447=D|448=a", 447, 15),
        ("453=1|448=a|802=2|523=b", 802, 16),
        ("448=a", 448, 15),
        ("354=900|355=a", 355, 6),
        ("10=000|58=a", 10, 13),
    ],
)
def test_a_faulty_field_is_rejected_and_uses_up_its_number(fields, tag, reason):
    after_logon(
        theirs("D", 2, ORDER + fields),
        ours("3", 2, f"45=2|371={tag}|372=D|373={reason}"),
        theirs("1", 3, "112=on"),
        ours("0", 3, "112=on"),
    )


@pytest.mark.parametrize(
    "fields", ["453=2|448=a|447=D|452=1|802=1|523=b|803=2|448=c|1=d", "126=20270101-10:00:00.123456", "44=-.5|38=7."]
)
def test_sound_fields_pass(fields):
    after_logon(theirs("D", 2, ORDER + fields), ours("D", 2, ORDER + fields))


def test_a_data_field_may_hold_separators():
    after_logon(theirs("5", 2, "354=5|355=a|b=c"), ours("5", 2), "eDISCONNECT")


@pytest.mark.parametrize("length", ["999999999999999999999999999999", "40000", "-5", "x", ""])
@pytest.mark.parametrize("piece", [1 << 20, 1])
def test_an_absurd_length_spoils_only_its_message(length, piece):
    garbled = theirs("1", 2, "112=lost").replace("|35=", f"|9={length}|35=")
    after_logon(garbled, theirs("1", 2, "112=on"), ours("0", 2, "112=on"), piece=piece)


def test_a_message_that_is_always_too_long_ends_the_session():
    long = theirs("0", 2, "112=" + "x" * 40_000)
    after_logon(long, theirs("0", 3), ours("2", 2, "7=2|16=0"), long, ours("5", 3), "eDISCONNECT")


def test_a_resend_that_does_not_come_is_asked_for_again():
    after_logon(theirs("0", 5), ours("2", 2, "7=2|16=0"), ours("2", 3, "7=2|16=0"))


def test_a_gap_fill_passes_over_early_messages_and_the_rest_are_read():
    after_logon(
        theirs("1", 4, "112=filled"),
        theirs("1", 6, "112=kept"),
        ours("2", 2, "7=2|16=0"),
        theirs("4", 2, "43=Y|122=<TIME>|123=Y|36=6"),
        ours("0", 3, "112=kept"),
    )


def test_a_logon_that_is_ahead_is_answered_before_the_gap_is_asked_for():
    lines = [theirs("A", 3, "98=0|108=30"), ours("A", 1, "98=0|108=30"), ours("2", 2, "7=1|16=0")]
    lines += [theirs("4", 1, "123=Y|36=3"), theirs("1", 4, "112=on"), ours("0", 3, "112=on")]
    scripts.run("\n".join(["iCONNECT", *lines]))


def test_a_sending_time_that_is_far_off_ends_the_session():
    late = theirs("0", 2).replace("<TIME>", "<TIME-121>")
    after_logon(late, ours("3", 2, "45=2|372=0|373=10"), ours("5", 3), "eDISCONNECT")
