from gapless.journal import files, page_cache
from gapless.journal.reader import Reader
from gapless.runtime import host
from tests.journal.venue import Journaled


def test_only_what_is_synced_and_well_behind_the_reader_is_evicted(tmp_path, monkeypatch):
    monkeypatch.setattr(page_cache, "KEPT_BYTES", 20_000)
    monkeypatch.setattr(page_cache, "STEP_BYTES", 1_000)
    venue = Journaled(tmp_path)
    venue.trade_at_random(600, events=False)
    reader = Reader(venue.disk)
    reader.seek(1)
    evictor = page_cache.Evictor(reader)
    while reader.next():
        assert (due := evictor.due(synced_seq=0)) is None or due[1].last_seq == 0
    first_segment, end = evictor.due(venue.ledger.seq)
    segments = files.numbers(venue.disk, files.SEGMENT)
    assert first_segment == 1
    assert end.segment in segments[-3:-1]

    sizes, drop_cached = [], host.drop_cached
    monkeypatch.setattr(host, "drop_cached", lambda file, size: (sizes.append(size), drop_cached(file, size)))
    page_cache.evict(venue.disk, first_segment, end)
    assert sizes == [16_384] * segments.index(end.segment) + [end.offset]
