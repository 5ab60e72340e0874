"""`ports.storage`, on every adapter."""

import pytest

from leader.ports.storage import LogChunk
from leader.storage.folder import FolderStorage


@pytest.fixture
def storage(tmp_path):
    return FolderStorage(tmp_path / "storage", "test", "job")


def pieces(storage, action="a", attempt=1):
    found, offset = [], 0
    while chunk := storage.read_log(action, attempt, offset):
        found.append((chunk.offset, chunk.data))
        offset = chunk.offset + len(chunk.data)
    return found


def test_chunks_that_come_twice_are_kept_once(storage):
    first, second = LogChunk("a", 1, 0, b"one\xff"), LogChunk("a", 1, 4, b"two")

    storage.write_logs([first, second, first])
    storage.write_logs([second])

    assert pieces(storage) == [(0, b"one\xfftwo")]
    assert storage.log_length("a", 1) == 7


def test_a_gap_shows_until_it_is_filled(storage):
    storage.write_logs([LogChunk("a", 1, 6, b"ghi")])
    assert pieces(storage) == [(6, b"ghi")]
    assert not storage.holds_log("a", 1, 9)

    storage.write_logs(
        [LogChunk("a", 1, 0, b"abc"), LogChunk("a", 1, 3, b"def"), LogChunk("a", 1, 9, b"j")]
    )

    assert b"".join(data for _, data in pieces(storage)) == b"abcdefghij"
    assert storage.holds_log("a", 1, 10) and not storage.holds_log("a", 1, 11)


def test_actions_and_attempts_are_kept_apart_whatever_their_names(storage):
    keys = [("a", 1), ("a", 11), ("A", 1), ("../a", 1), ("a" * 200, 1)]

    storage.write_logs([LogChunk(*key, 0, repr(key).encode()) for key in keys])

    assert [pieces(storage, *key) for key in keys] == [[(0, repr(key).encode())] for key in keys]
    assert (pieces(storage, "b"), storage.log_length("b", 1)) == ([], 0)


def test_the_bundle_is_kept(storage, tmp_path):
    assert storage.bundle() is None
    (tmp_path / "zip").write_bytes(b"0123456789")

    storage.put_bundle(tmp_path / "zip")

    assert (storage.bundle().read_bytes(), storage.read_bundle(7)) == (b"0123456789", b"789")
