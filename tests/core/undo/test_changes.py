"""What a turn is said to have changed, while some of its files have not been hashed yet."""

import sys

import pytest

from obsigen.core.undo.capture.journal import Journal
from tests.core.undo.direct import run_watched
from tests.support.undo import plant

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the watcher is Linux's")
TOO_LARGE_TO_HASH_AT_ONCE = b"#" * (5 << 20)


def disguised_rewrite(name):
    """Changes the first byte, and leaves the size and the time as they were."""
    return f'time=$(stat -c %y {name}); printf x 1<> {name}; touch -d "$time" {name}'


def changes_after(share, line):
    """As a turn with a kept job reports them, and as they are once it has ended."""
    journal = Journal(10**9).open_turn("t1", "t1")
    assert run_watched(journal, share, line).returncode == 0
    running = journal.changes()
    journal.end()
    return running, journal.changes()


def test_an_autorun_file_is_flagged_though_its_size_and_time_were_put_back(shared, folder):
    plant(folder, {".envrc": TOO_LARGE_TO_HASH_AT_ONCE})
    for changes in changes_after(shared, disguised_rewrite(".envrc")):
        assert [(change.path.shown, change.autorun) for change in changes] == [("S/.envrc", True)]


def test_an_autorun_file_that_keeps_its_bytes_is_not_flagged(shared, folder):
    plant(folder, {".envrc": "export A=1"})
    for changes in changes_after(shared, "touch -d 2001-01-01 .envrc"):
        assert [(change.path.shown, change.autorun) for change in changes] == [("S/.envrc", False)]


def test_a_renamed_directory_does_not_stand_for_a_file_that_was_rewritten_in_it(shared, folder):
    plant(folder, {"d/rewritten": TOO_LARGE_TO_HASH_AT_ONCE, "d/untouched": TOO_LARGE_TO_HASH_AT_ONCE})
    for changes in changes_after(shared, f"mv d e; {disguised_rewrite('e/rewritten')}"):
        listed = {change.path.shown for change in changes}
        assert "S/e/rewritten" in listed
        assert "S/e/untouched" not in listed
