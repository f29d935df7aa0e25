"""The text in a picture, where tesseract is installed."""

import functools
import io
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator

from PIL import Image

from obsigen.content.documents.formats.images import frame_count, open_image, upright
from obsigen.content.documents.jobs import Selection
from obsigen.content.documents.reading.layout import Notices, page_numbers
from obsigen.core.base.visible import count_text
from obsigen.core.system.programs import system_variables

LONGEST_SIDE = 3500  # A4 at 300 dpi
_SECONDS = 40  # the worker as a whole has a minute
_MOST_LANGUAGES = 4


def scan_text(number: int, picture: Callable[[], Image.Image], notices: Notices) -> str | None:
    """None if it could not be read, and then `notices` says why."""
    if not shutil.which("tesseract"):
        notices.gap(
            "Scanned pages, which view_file shows; with tesseract installed they are read by OCR", number
        )
        return None
    try:
        if (seconds := notices.began + _SECONDS - time.monotonic()) < 0:
            raise subprocess.TimeoutExpired("tesseract", 0)
        image, file = picture().convert("L"), io.BytesIO()
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        image.save(file, "PPM")
        options = ("-l", _languages(), "--psm", "1", "-c", "preserve_interword_spaces=1")
        text = _tesseract("stdin", "stdout", *options, picture=file.getvalue(), seconds=seconds + 10)
    except subprocess.TimeoutExpired:
        notices.gap("Scanned pages that there was no time for; ask for them with `pages`", number)
        return None
    except subprocess.CalledProcessError:
        notices.gap("Scanned pages on which OCR failed; view_file shows them", number)
        return None
    if not text.strip():
        notices.gap("Scans or drawings, which view_file shows, with no text found by OCR", number)
        return None
    notices.remark("Pages read by OCR, which makes mistakes; check figures with view_file", number)
    return text.strip()


def image_lines(data: bytes, selection: Selection, notices: Notices) -> Iterator[str]:
    image = open_image(data)
    count = frame_count(image)
    notices.outline = f"It has {count_text(count, 'page')}. Pass `pages`."
    for number in page_numbers(selection.pages, count):
        image.seek(number - 1)
        yield f"## Page {number}"
        text = selection.ocr and scan_text(number, lambda: upright(image), notices)
        yield text or f"[An image of {image.width} by {image.height} pixels. view_file shows it.]"


@functools.cache
def _languages() -> str:
    installed = set(_tesseract("--list-langs").splitlines()[1:]) - {"osd"}
    return "+".join(sorted(installed, key=lambda name: (name != "eng", name))[:_MOST_LANGUAGES])


def _tesseract(*arguments: str, picture: bytes = b"", seconds: float = 10) -> str:
    command = [shutil.which("tesseract") or "", *arguments]
    environment = {"OMP_THREAD_LIMIT": "1"} | system_variables()  # more threads make it slower
    done = subprocess.run(
        command, input=picture, capture_output=True, check=True, timeout=seconds, env=environment
    )
    return done.stdout.decode(errors="replace")
