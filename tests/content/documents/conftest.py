import re
import subprocess
from functools import partial

import pytest

from obsigen.content.documents.calculation.values import agree
from obsigen.content.documents.formats.kinds import kind_of
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.xlsx import Workbook
from tests.content.documents.making import WRITTEN, parts, read, zipped


@pytest.fixture(scope="package")
def libreoffice(tmp_path_factory):
    """`libreoffice({name: bytes}, "pdf")` converts them all in one start, which is what costs."""
    return partial(_convert, tmp_path_factory.mktemp("libreoffice"))


@pytest.fixture(scope="package", autouse=True)
def libreoffice_agrees_with_every_file_that_was_written(pytestconfig, tmp_path_factory):
    yield
    if pytestconfig.option.quick:
        return
    libreoffice = partial(_convert, tmp_path_factory.mktemp("written"))
    files = {f"{number}.{kind_of('a', data).name.lower()}": data for number, data in enumerate(WRITTEN)}
    books = {name: _without_values(data) for name, data in files.items() if name.endswith(".xlsx")}
    for name, recalculated in libreoffice(books, "xlsx").items():
        ours, theirs = _values(files[name]), _values(recalculated)
        for place, value in ours.items():
            # It lacks macros and the newest functions.
            assert theirs.get(place) == "#NAME?" or agree(value, theirs.get(place)), (
                WRITTEN[files[name]],
                place,
                value,
                theirs.get(place),
            )
    for name, printed in libreoffice({name: files[name] for name in files.keys() - books}, "pdf").items():
        shown = "".join(read(printed).text.split())
        text = re.sub(
            r"(?m)^## (?:Slide \d+|Header|Footer|Footnotes|Comments)$|^(?:Notes|\[\^c\d+\]): .*|\[Picture.*"
            r"|^\[[\w ]*chart",
            "",
            read(files[name]).text,
        )
        # It prints what a tracked change deleted too, which can stand inside a word.
        between = ".*?" if b"<w:del " in b"".join(parts(files[name]).values()) else ""
        missing = [word for word in re.findall(r"\w{3,}", text) if not re.search(between.join(word), shown)]
        assert not missing, WRITTEN[files[name]]
    WRITTEN.clear()


def _convert(folder, files, target):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    if files:
        options = (f"-env:UserInstallation={folder.as_uri()}/profile", "--headless", "--convert-to", target)
        subprocess.run(
            ["soffice", *options, "--outdir", "out", *files], cwd=folder, check=True, capture_output=True
        )
    return {name: (folder / "out" / name).with_suffix(f".{target}").read_bytes() for name in files}


def _without_values(data):
    """So that LibreOffice has to compute its own, which it does only in the automatic mode."""
    stored = re.compile(rb'(</f>|<f [^>]*/>)<v>[^<]*</v>| calcMode="manual"')
    return zipped({part: stored.sub(rb"\1", xml) for part, xml in parts(data).items()})


def _values(data):
    book = Workbook(Package(data))
    cells = ((sheet, cell) for sheet in book.sheets for row in book.rows(sheet) for cell in row)
    return {(sheet.name, *cell[:2]): cell.value for sheet, cell in cells if cell.value is not None}
