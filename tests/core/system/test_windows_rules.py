"""Windows' rules for names and rights, as pure functions, since neither Linux nor Wine shows them all."""

import re
from pathlib import Path

import pytest

import obsigen
from obsigen.core.base.profiles import load_profile
from obsigen.core.system.windows import names, rights

USER = "S-1-5-21-1-2-3-1001"
INSTALLER = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
IN_PROGRAM_FILES = (
    f"O:BAD:AI(A;ID;FA;;;{INSTALLER})(A;CIIOID;GA;;;{INSTALLER})(A;ID;FA;;;SY)(A;ID;FA;;;BA)(A;ID;0x1200a9;;;BU)"
    "(A;OICIIOID;GXGR;;;BU)(A;OICIIOID;GA;;;CO)(A;ID;0x1200a9;;;AC)"
)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, "colon") for name in ("a.txt:more", "a.txt::$DATA", "docs::$INDEX_ALLOCATION", "C:", "C:a")),
        *((name, "end of a name") for name in (".env.", ".env ", ".git. .", "...", " ")),
        *((name, "device") for name in ("NUL", "con", "Aux.txt", "nul .tar.gz", "COM1", "lpt²", "CONIN$")),
        *((name, "allows no") for name in ("a*", "a?", '.env"', ".en<", ".en>", "a|b", "a\tb", "a\\b")),
        ("a" * 256, "255"),
        ("\N{GRINNING FACE}" * 128, "255"),
    ],
)
def test_a_name_that_windows_takes_for_another_is_refused(name, cause):
    assert cause in names.name_fault(name)


@pytest.mark.parametrize(
    "name",
    ["console.txt", "null", "COM10", "a.con", ".env", " a", "~$Budget.xlsx", "Q3 [final] #1; 5%", "é" * 255],
)
def test_an_ordinary_name_is_not(name):
    assert names.name_fault(name) is None


@pytest.mark.parametrize(
    ("path", "is_full"),
    [
        *((path, True) for path in ("C:/", "c:\\Users\\a", "//files/Finance", "\\\\files\\home$\\a")),
        *((path, False) for path in ("C:", "C:a", "\\Users", "/Users", "a/b", "//files", "\\??\\C:\\a")),
        *(
            (path, False)
            for path in ("\\\\?\\C:\\a", "//./C:/a", "\\\\.\\pipe\\a", "//?/GLOBALROOT/Device/a")
        ),
        *((path, False) for path in ("\\\\localhost\\C$\\Users", "//here/c$", "//here/ADMIN$/a")),
    ],
)
def test_a_full_path_starts_at_a_drive_or_at_a_servers_share(path, is_full):
    assert names.isabs(path) is is_full


@pytest.mark.parametrize(
    ("final", "ours", "kernels"),
    [
        ("\\\\?\\c:\\Users\\a.", "C:/Users/a.", "\\??\\C:\\Users\\a."),
        ("\\\\?\\UNC\\files\\Finance\\nul", "//files/Finance/nul", "\\??\\UNC\\files\\Finance\\nul"),
        ("C:\\", "C:/", "\\??\\C:\\"),
    ],
)
def test_a_path_keeps_its_names_in_each_form(final, ours, kernels):
    assert (names.usual_form(final), names.kernel_form(ours)) == (ours, kernels)


def test_a_volume_with_no_letter_is_no_full_path():
    assert not names.isabs(names.usual_form("\\\\?\\Volume{0a1b}\\Reports"))


@pytest.mark.parametrize(
    ("tag", "is_link"),
    [
        pytest.param(0xA0000003, True, id="junction"),
        pytest.param(0xA000000C, True, id="symbolic link"),
        pytest.param(0xA000001D, True, id="WSL's link"),
        pytest.param(0x9000001A, False, id="cloud"),
        pytest.param(0x9000701A, False, id="OneDrive"),
        pytest.param(0x80000013, False, id="deduplicated"),
    ],
)
def test_a_reparse_point_is_a_link_only_if_it_stands_for_another_name(tag, is_link):
    assert names.is_link(0x420, tag) is is_link
    assert not names.is_link(0x20, tag)  # in a listing, that field is then the size of other data


def test_a_placeholder_is_known_by_its_flags():
    in_cloud, downloaded, pinned = 0x501620, 0x420, 0x80420
    assert list(map(names.is_placeholder, (in_cloud, downloaded, pinned))) == [True, False, False]


@pytest.mark.parametrize(
    ("sddl", "is_safe"),
    [
        (IN_PROGRAM_FILES, True),
        (IN_PROGRAM_FILES + "(D;;FA;;;WD)", True),
        (IN_PROGRAM_FILES + "(A;;FR;;;WD)S:(ML;;NW;;;HI)", True),
        (IN_PROGRAM_FILES.replace("O:BA", f"O:{USER}"), False),
        (IN_PROGRAM_FILES + "(A;CIID;DCLCRPCR;;;BU)", False),  # as in ProgramData
        (IN_PROGRAM_FILES + "(A;;0x1301bf;;;AU)", False),
        (IN_PROGRAM_FILES + f"(A;;WD;;;{USER})", False),
        (IN_PROGRAM_FILES + "(A;;SD;;;BU)", False),
        (IN_PROGRAM_FILES + '(XA;;FA;;;WD;((@User.Title == "a") && (@User.Site == "b")))', False),
        ("O:BAD:NO_ACCESS_CONTROL", False),
        ("O:BA", False),
    ],
)
def test_a_policy_is_believed_only_if_no_user_can_change_it(sddl, is_safe):
    assert rights.parse(sddl).is_administrators_only() is is_safe


@pytest.mark.parametrize(
    ("rules", "own", "narrows", "is_private"),
    [
        (f"AI(A;ID;FA;;;SY)(A;ID;FA;;;{USER})", "", False, True),
        (f"AI(A;;FR;;;WD)(A;ID;FA;;;{USER})", "D:(A;;FR;;;WD)", False, False),
        ("AI(D;;FR;;;BG)(A;ID;FR;;;BU)", "D:(D;;FR;;;BG)", True, False),
        (f"PAI(A;;FA;;;{USER})", f"D:P(A;;FA;;;{USER})", True, True),
        ("P", "D:P", True, True),
        ("NO_ACCESS_CONTROL", "", False, False),
    ],
)
def test_a_files_own_rules_are_told_from_its_folders(rules, own, narrows, is_private):
    found = rights.parse(f"O:{USER}D:{rules}")
    assert (found.own, found.narrows, found.is_private_to(USER)) == (own, narrows, is_private)


def test_every_credential_location_has_a_place_on_windows():
    """Programs that come from Unix keep their usual folder in the home there."""
    for location in load_profile("credentials")["location"]:
        assert location.get("win32") or re.fullmatch(r"~/\.\w+", location["paths"][0]), location["name"]


def test_only_the_system_package_asks_which_system_it_is_on():
    top = Path(obsigen.__file__).parent
    asks = re.compile(r"(?m)^(?!assert ).*(?:sys\.platform|os\.name\b|\"(?:linux|darwin|win32)\")")
    sources = (path for path in top.rglob("*.py") if top / "core/system" not in path.parents)
    assert [path.name for path in sources if asks.search(path.read_text("utf-8"))] == []
