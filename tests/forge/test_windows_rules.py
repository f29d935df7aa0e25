"""Forge's rules for Windows, as functions of a made-up computer."""

import json

import pytest

from tests.forge.functions import evaluate

pytestmark = pytest.mark.heavy

HOME, CARRIED = r"C:\Users\Ann", r"c:\forge\obsigen-runtime.pyz"
LOCAL, FOLDER = rf"{HOME}\AppData\Local", rf"{HOME}\Reports"
INSTALLED = rf"{HOME}\.local\bin\obsigen-runtime.pyz"
PYTHON_ORG = rf"{LOCAL}\Programs\Python\Python313\python.exe"
FOR_ALL = r"C:\Program Files\Python315\python.exe"
MANAGED = rf"{LOCAL}\Python\pythoncore-3.14-64\python.exe"
STORE, STUB = (rf"{LOCAL}\Microsoft\WindowsApps\{name}.exe" for name in ("python3.12", "python"))
LAUNCHER = r"C:\Windows\py.exe"
OPTIONS = ["-I", "-X", "utf8"]


def computer(*files, links=None):
    """JavaScript for a computer with these files. Like Windows, it ignores case."""
    places = {path: path for path in (HOME, FOLDER, *files)} | (links or {})
    variables = {"LOCALAPPDATA": LOCAL, "ProgramFiles": r"C:\Program Files", "SystemRoot": r"C:\Windows"}
    facts = json.dumps({"platform": "win32", "home": HOME, "variables": variables})
    lowered = json.dumps({path.lower(): real for path, real in places.items()})
    return f"{{...{facts}, locate: (path) => ({lowered})[path.toLowerCase()] ?? null}}"


def programs(on, *choices):
    usual = {"runtimePath": "", "pythonPath": "", "zipapp": CARRIED, "workspace": [FOLDER.lower()]}
    return evaluate("programs", f"(choice) => programs(choice, {on})", *(usual | each for each in choices))


def test_each_kind_of_install_is_found_newest_first_and_never_the_stores_stub():
    pythons = [FOR_ALL, MANAGED, PYTHON_ORG, STORE]
    (found,) = programs(computer(STUB, LAUNCHER, *pythons), {})
    assert found == [*([each, *OPTIONS, CARRIED] for each in pythons), [LAUNCHER, "-3", *OPTIONS, CARRIED]]
    assert programs(computer(STUB), {}) == [[]]


def test_an_installed_zipapp_comes_first_unless_a_turn_could_have_written_it():
    on = computer(PYTHON_ORG, INSTALLED, rf"{HOME}\.local", r"D:\a.pyz")
    choices = [{}, {"workspace": [HOME]}, {"workspace": [rf"{HOME}\.local"]}, {"runtimePath": r"D:\a.pyz"}]
    zipapps = [[program[-1] for program in found] for found in programs(on, *choices)]
    assert zipapps == [[INSTALLED, CARRIED], [INSTALLED, CARRIED], [CARRIED], [r"D:\a.pyz"]]


def test_no_program_comes_from_the_workspace_the_current_directory_or_a_batch_file():
    inside, beside, short = rf"{FOLDER}\python.exe", rf"{FOLDER}2\python.exe", r"C:\REPORT~1\python.exe"
    named = [
        inside,
        inside.replace("\\", "/"),
        short,
        "python.exe",
        r"\python.exe",
        "C:python.exe",
        r"D:\py.cmd",
    ]
    on = computer(beside, *named, links={short: inside})
    for setting in ("pythonPath", "runtimePath"):
        assert programs(on, *({setting: path} for path in named)) == [[]] * len(named)
        assert all(programs(on, {setting: beside}, {setting: inside, "workspace": []}))


def test_the_runtime_outlives_the_window_and_shows_no_console():
    twins = {
        PYTHON_ORG: PYTHON_ORG.replace("python.exe", "pythonw.exe"),
        STORE: STORE.replace("python3", "pythonw3"),
        LAUNCHER: r"C:\Windows\pyw.exe",
    }
    launch = f"(executable) => launchOf(executable, {computer(*twins.values())})"
    *windowless, alone = evaluate("runtime", launch, *twins, FOR_ALL)
    usual = {"cwd": r"C:\Windows", "windowsHide": True}
    assert windowless == [usual | {"executable": twin, "detached": True} for twin in twins.values()]
    assert alone == usual | {"executable": FOR_ALL, "detached": False}


def test_a_document_has_the_path_by_which_the_runtime_knows_it():
    table = [
        ("file", "/c:/Reports/a.txt", r"c:\Reports\a.txt", "C:/Reports/a.txt"),
        ("file", "/team/a.txt", r"\\server\team\a.txt", "//server/team/a.txt"),
        ("obsigen", "/c:/Reports/a.txt", "", "C:/Reports/a.txt"),
        ("obsigen", "//server/team/a.txt", "", "//server/team/a.txt"),
    ]
    uris = ({"scheme": scheme, "path": path, "fsPath": on_disk} for scheme, path, on_disk, _ in table)
    assert evaluate("paths", "(uri) => runtimePath(uri, 'win32')", *uris) == [row[-1] for row in table]
    assert evaluate("paths", "uriPath", "C:/a", "//server/a", "/a") == ["/C:/a", "//server/a", "/a"]


def test_a_path_is_in_a_folder_whatever_its_case_and_slashes():
    table = {
        "C:/REPORTS/Q1/a.txt": "Q1/a.txt",
        "C:/Reports/..a": "..a",
        "C:/Reports2/a": None,
        "D:/Reports/a": None,
    }
    assert evaluate("paths", r"(path) => below('c:\\Reports', path, 'win32')", *table) == list(table.values())


def test_the_terminals_command_keeps_each_word_as_text():
    (script,) = evaluate(
        "terminalCommand", "(words) => scriptFor(words, 'win32')", [r"C:\O'B’s $x\py.exe", "-3"]
    )
    assert script["name"] == "obsigen-runtime.ps1"
    assert script["text"].startswith("\ufeff& 'C:\\O''B’’s $x\\py.exe' '-3' @args\n")


def test_the_offer_to_share_claims_a_fence_only_where_there_is_one():
    table = [("linux", {}), ("linux", {"fenced": True}), ("win32", {"fenced": False}), ("win32", {})]
    facts = (
        {"platform": system, "folder": "a", "status": {"logged_in": True} | said} for system, said in table
    )
    texts = [notice["text"] for notice in evaluate("notices", "noticeFor", *facts)]
    assert ["run in a fence" in text for text in texts] == [True, True, False, False]
    assert "all your rights" in texts[-1]
