"""Journals and checkpoints store these tags, whatever the classes are called."""

from typing import get_args

from gapless.domain import changes, states

RELEASED_CHANGES = """AssetSet InstrumentSet AccountSet Transfer ReferenceSet PhaseSet VenueSet DayEnded DayStarted
    OrdersCanceled Noted Remembered Joined Retired TermStarted Refused"""
RELEASED_STATES = "VenueState TermState SourceState AssetState InstrumentState AccountState TransfersState MemoState"


def test_every_tag_that_a_release_stored_is_still_read():
    for union, released in ((changes.AnyChange, RELEASED_CHANGES), (states.AnyState, RELEASED_STATES)):
        assert set(released.split()) <= {struct.__struct_config__.tag for struct in get_args(union)}
    assert changes.decode(b'{"type":"Remembered","key":"k","text":"t"}') == changes.MemoSet("k", "t")
