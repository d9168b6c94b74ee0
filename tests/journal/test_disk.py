import os

import pytest

from gapless.journal.disk import LARGE_FILE_BYTES, Directory
from gapless.runtime import host


@pytest.mark.parametrize("sizes", [[0], [5], [LARGE_FILE_BYTES, 2 * LARGE_FILE_BYTES, 2 * LARGE_FILE_BYTES + 1]])
def test_a_large_file_is_synced_in_pieces(tmp_path, monkeypatch, sizes):
    synced, data = [], os.urandom(sizes[-1])
    monkeypatch.setattr(host, "sync_data", lambda descriptor: synced.append(os.fstat(descriptor).st_size))
    Directory(tmp_path).replace("file", data)
    assert (synced, (tmp_path / "file").read_bytes()) == (sizes, data)
