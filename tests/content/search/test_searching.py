"""list_directory, find_files and search_text."""

import datetime as dt
import os
import random
import subprocess

import pytest

from obsigen.content.files.walking import Position, Walk
from obsigen.content.search import searching
from obsigen.content.search.patterns import Pattern
from obsigen.content.search.searching import find_ripgrep
from obsigen.content.text.stream import Room
from obsigen.core.access.globs import compile_glob
from obsigen.core.access.opening import Readable
from obsigen.core.access.share import Share
from obsigen.core.base.cancel import Cancel
from tests.support.samples import TOKEN, found, put


def walk_of(folder, **options):
    share = Share(name="S", path=folder.as_posix())
    top = Readable(share, ())
    return Walk(top, {share.path: top}, Cancel(), **options)


def pages(device, tool, key, **arguments):
    cursor, collected = None, []
    while True:
        page = device.call(tool, cursor=cursor, **arguments)
        collected.append(page[key])
        cursor = page["next_cursor"]
        assert page["truncated"] == bool(cursor)
        if not cursor:
            return collected


def test_listing_gives_names_kinds_sizes_and_dates(device, folder):
    put(folder, {"b.txt": "12345", "a/deep/x": "1"})
    os.utime(folder / "b.txt", (0, 1_772_668_800))
    entries = device.call("list_directory", path="S", depth=2)["entries"]
    dates = [dt.datetime.fromisoformat(entry.pop("modified")) for entry in entries]
    assert dates[1] == dt.datetime(2026, 3, 5, tzinfo=dt.UTC)
    assert entries == [
        {"name": "a", "kind": "directory", "size": 0},
        {"name": "b.txt", "kind": "file", "size": 5},
        {"name": "a/deep", "kind": "directory", "size": 0},
    ]
    assert device.refusal("list_directory", path="S/b.txt")["code"] == "invalid"
    assert device.refusal("list_directory", path="S", cursor="nonsense")["code"] == "invalid"


def test_pages_add_up_with_nothing_missed_or_repeated(device, folder):
    names = [f"{top}/{number:04}" for top in ("a", "a/b", "c") for number in range(750)]
    put(folder, dict.fromkeys(names, "hit\nhit\nhit\n"))
    for tool, key, arguments, count in [
        ("list_directory", "entries", {"depth": 9}, len(names) + 3),
        ("find_files", "paths", {"glob": "*"}, len(names)),
        ("search_text", "matches", {"pattern": "hit"}, 3 * len(names)),
    ]:
        collected = pages(device, tool, key, path="S", **arguments)
        everything = [str(item) for page in collected for item in page]
        assert len(collected) > 1 and len(everything) == len(set(everything)) == count
    assert [
        len(page) for page in pages(device, "search_text", "matches", path="S/a/0000", pattern="h", limit=2)
    ] == [2, 1]


def test_a_page_that_runs_out_of_time_still_gets_somewhere(folder):
    put(folder, {f"{top}/{name}": "hit" for top in "ab" for name in "xy"})
    start, matches = Position(), []
    for _ in range(20):
        search = searching.Search(
            walk_of(folder, start=start, deadline=0), Pattern("hit", regex=False, ignore_case=False), Room(9)
        )
        search.through_tree()
        matches += [match.path.shown for match in search.matches]
        if not (start := search.walk.stopped_at):
            break
    assert (matches, start) == (["S/a/x", "S/a/y", "S/b/x", "S/b/y"], None)


def test_gitignore_is_honoured_and_can_be_looked_past(device, folder):
    put(folder, {".gitignore": "\ufeffbuild/\r\n*.log\r\n"})
    put(folder, dict.fromkeys(["src/a", "src/b.log", "build/c", ".git/d"], "needle"))
    result = device.call("search_text", path="S/src", pattern="needle")
    assert found(result) == [("S/src/a", 1, "needle")] and "include_ignored" in result["note"]
    assert [entry["name"] for entry in device.call("list_directory", path="S")["entries"]] == [
        ".gitignore",
        "src",
    ]
    assert device.call("find_files", path="S/build", glob="*")["paths"] == ["S/build/c"]
    assert len(device.call("search_text", path="S", pattern="needle", include_ignored=True)["matches"]) == 4


def test_what_is_ignored_is_what_git_ignores(folder):
    names = [
        f"{top}{name}" for top in ("", "a/", "a/b/", "b/", "b/a/") for name in ("x.c", "y.o", "[z]", "#n")
    ]
    rules = "a a/ /a b/ *.o *.c a/* a/** **/b a/**/x.c * */ ?.[co] [!x].*"
    rules += " \\[z] \\#n #n b/*/ /*.c **/a/*.o [a-b] ** [[:alpha:]].o"
    put(folder, dict.fromkeys(names, ""))
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    chance = random.Random(1)
    for _ in range(150):
        files = {
            name: "\n".join(chance.choice(["", "", "!"]) + rule for rule in chance.sample(rules.split(), 3))
            for name in (".gitignore", "a/.gitignore")
        }
        put(folder, files)
        listed = subprocess.check_output(
            ["git", "ls-files", "-oz", "--exclude-standard"], cwd=folder, text=True
        )
        batches = walk_of(folder).batches()
        ours = {batch.prefix + entry.name for batch in batches for entry in batch.entries if entry.is_file()}
        assert ours == set(listed.split("\0")[:-1]), files


@pytest.mark.parametrize(
    ("glob", "matching"),
    [
        ("*.csv", "a.csv B.CSV src/x/c.csv"),
        ("*.CSV", "B.CSV"),
        ("**/*.{ts,tsx}", "src/d.ts src/x/e.tsx"),
        ("./src/*", "src/d.ts"),
        ("src\\**\\*.csv", "src/x/c.csv"),
        ("!*.csv", "src/d.ts src/x/e.tsx"),
        ("src/x/", "src/x/c.csv src/x/e.tsx"),
    ],
)
def test_globs(glob, matching):
    paths = ["a.csv", "B.CSV", "src/x/c.csv", "src/d.ts", "src/x/e.tsx"]
    assert list(filter(compile_glob(glob), paths)) == matching.split()


def test_search_reads_every_encoding(device, folder):
    codecs = ["cp1252", "utf-16", "utf-16-le", "utf-8", "utf-8-sig"]
    put(folder, {codec: "Artikel\r\nGröße;1,50 €\r\n".encode(codec) for codec in codecs})
    put(folder, {"binary": b"\0\1\2Artikel 1,50"})
    for options in [
        {"pattern": "1,50"},
        {"pattern": "Größe"},
        {"pattern": "GRÖßE", "ignore_case": True},
        {"pattern": r"^\w{5};.*€$", "regex": True},
        {"pattern": r"\AGr", "regex": True},
    ]:
        expected = [(f"S/{codec}", 2, "Größe;1,50 €") for codec in codecs]
        assert found(device.call("search_text", path="S", **options)) == expected
    assert device.call("search_text", path="S", pattern="1.50")["matches"] == []
    assert len(device.call("search_text", path="S", pattern="1,50", glob="utf-8*")["matches"]) == 2


def test_no_pattern_stalls_the_runtime(device, folder):
    put(folder, {"a" * 200: "a" * 100_000 + "!needle" + "b" * 9999, ".gitignore": "*a" * 40 + "*b\n"})
    assert device.call("search_text", path="S", pattern="^(a+)+$", regex=True)["matches"] == []
    assert device.call("find_files", path="S", glob="*a" * 40 + "*b")["paths"] == []
    assert (
        device.refusal("search_text", path="S", pattern="((a{99}){99}){99}", regex=True)["code"]
        == "too_large"
    )
    for pattern in ("(", r"(a)\1", "(?=a)", "a\nb"):
        assert device.refusal("search_text", path="S", pattern=pattern, regex=True)["code"] == "invalid"
    [(_, _, excerpt)] = found(device.call("search_text", path="S", pattern="needle"))
    assert "a!needleb" in excerpt and len(excerpt) < 600


@pytest.mark.slow
def test_ripgrep_saves_work_and_changes_no_result(folder, monkeypatch):
    filler = "an ordinary line\n" * 70_000
    endings = {
        "none": b"",
        "plain": b"Needle 12\n",
        "crlf": b"Needle 12\r\n",
        "legacy": "Größe Müsli Needle\n".encode("cp1252"),
        "token": f"key {TOKEN}\n".encode(),
    }
    put(folder, {name: filler.encode() + ending for name, ending in endings.items()})
    put(
        folder,
        {"wide": (filler + "Needle 12\n").encode("utf-16"), ".ripgreprc": "--invert-match", ".ignore": "*"},
    )
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", str(folder / ".ripgreprc"))
    ripgrep = find_ripgrep([])
    assert ripgrep, "install ripgrep"
    read = []
    through_file = searching.Search.through_file
    monkeypatch.setattr(
        searching.Search,
        "through_file",
        lambda self, file, way: (read.append(file.path.name), through_file(self, file, way)),
    )
    for text, regex, count in [
        ("needle", False, 4),
        ("größe", False, 1),
        (r"\d$", True, 3),
        ("redacted.", True, 1),
    ]:
        results = []
        for program in (None, ripgrep):
            read.clear()
            search = searching.Search(
                walk_of(folder), Pattern(text, regex=regex, ignore_case=True), Room(9), ripgrep=program
            )
            search.through_tree()
            results.append(search.matches)
            assert ("none" in read) == (program is None)
        assert results[0] == results[1] and len(results[0]) == count


def test_a_ripgrep_that_a_turn_could_write_is_not_used():
    assert find_ripgrep([Share(name="bin", path=os.path.dirname(find_ripgrep([])))]) is None
