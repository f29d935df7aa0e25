"""Entries go after seven days, and their going never looks like tampering."""

from pathlib import Path

import pytest
import time_machine

from obsigen.core.audit.chain import day_files, head_path, prune_log
from obsigen.core.system.storage import expiry_now
from tests.support.logs import ago, read_log, record_reads


@pytest.fixture
def aged(clock_at):
    def write(*ages):
        """An entry for each age in minutes past seven days; a negative age is younger."""
        for age in ages:
            with clock_at(ago(days=7, minutes=age)):
                record_reads(str(age))

    return write


def kept():
    paths, check = read_log()
    assert check.warnings == []
    return [int(path) for path in paths]


def test_the_cut_is_at_seven_days_exactly(aged):
    aged(5000, 2000, 10, -10, -3000)
    assert kept() == [5000, 2000, 10, -10, -3000]
    assert (prune_log(), prune_log()) == (True, False)
    assert kept() == [-10, -3000]
    aged(-4000)
    assert kept() == [-10, -3000, -4000]


def test_a_log_that_has_all_expired_goes_on_unbroken(aged):
    aged(5000, 10)
    prune_log()
    assert (kept(), day_files()) == ([], [])
    aged(-3000)
    assert kept() == [-3000]


def test_removing_the_oldest_day_after_pruning_is_noticed(aged):
    aged(5000, -2000, -5000)
    prune_log()
    day_files()[0].unlink()
    prune_log()
    assert "Entry 2 is missing" in read_log()[1].warnings[0]


def test_pruning_does_not_hide_a_young_day_that_was_removed(aged):
    aged(5000, -2000, -5000)
    day_files()[1].unlink()
    prune_log()
    assert "Entry 2 is missing" in read_log()[1].warnings[0]


def test_backdating_an_entry_does_not_get_it_pruned(aged):
    aged(5000, -2000)
    young = day_files()[1]
    young.write_text(young.read_text().replace('"at":"20', '"at":"19'))
    prune_log()
    paths, check = read_log()
    assert paths == ["-2000"]
    assert "was changed" in check.warnings[0]


def test_a_wrong_clock_neither_takes_young_entries_nor_keeps_old_ones(aged):
    aged(-9_000_000, 5000, -2000, 9_000_000, -3000)
    prune_log()
    assert kept() == [-2000, 9_000_000, -3000]


def test_one_wrong_date_ahead_erases_nothing_but_a_date_that_holds_does(aged):
    aged(-9000)
    expiry_now()  # as at the start of any command
    first, second = ago(days=-400), ago(days=-402)
    with time_machine.travel(first):
        prune_log()
    assert kept() == [-9000]
    with time_machine.travel(second):
        prune_log()
    assert kept() == []


def test_interrupted_pruning_is_not_tampering_and_is_finished(aged, monkeypatch):
    aged(9000, 5000, -2000)

    def fail(*_):
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", fail)
        prune_log()
    assert kept() == [9000, 5000, -2000]
    prune_log()
    assert kept() == [-2000]


def test_with_nothing_due_no_day_is_opened_and_nothing_is_made(aged, monkeypatch):
    prune_log()
    assert not head_path().exists()
    aged(-2000)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_: pytest.fail("read the log"))
        prune_log()


@pytest.mark.parametrize("command", ["audit", "status", "turns", "pause"])
def test_any_command_prunes(aged, cli, command):
    aged(5000, -2000)
    cli(command)
    paths, check = read_log()
    assert (paths[0], check.warnings) == ("-2000", [])
