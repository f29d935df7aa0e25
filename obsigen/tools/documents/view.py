"""view_file. A web page is photographed by a browser, run as a read-only command in the turn's fence."""

import base64
import hashlib
import re
import shlex
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from obsigen.content.documents.client import Source, file_or_member, picture_of
from obsigen.content.documents.jobs import Region, View
from obsigen.content.text.decoding import is_office_file, is_pdf, is_picture
from obsigen.core.access.launch import Launch
from obsigen.core.access.opening import open_file
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Network, Share
from obsigen.core.access.shell.classes import classify
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import MIB
from obsigen.core.road.admission import admit_read, check_page_text
from obsigen.core.road.call import Arguments, Call, Result, tool
from obsigen.core.road.launches import approve_browser, serving_share
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.core.road.start import start
from obsigen.core.system.host import host
from obsigen.core.system.programs import SHELL, trusted_program
from obsigen.tools.files.fields import Member, PathText

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_OWN_SERVER = re.compile(r"http://(?:localhost|127\.0\.0\.1|\[::1\]):\d{1,5}(?:[/?#][!-~]{0,2000})?")
_SECONDS = 60
# The page's text goes to standard output, and its picture to standard error. Chromium's own sandbox can't
# start inside the fence, which stands in for it.
_SCRIPT = """
HOME=$(mktemp -d) || exit
"$0" --headless --no-sandbox --disable-gpu --no-first-run --hide-scrollbars --user-data-dir="$HOME/profile" \
  --window-size=1280,1280 --virtual-time-budget=3000 --timeout=15000 \
  --dump-dom --screenshot="$HOME/page.png" "$1" 2>/dev/null
base64 "$HOME/page.png" >&2
status=$?
rm -rf "$HOME"
exit $status
"""
_WEB_PAGES = (".html", ".htm", ".xhtml", ".svg")
_SMALLEST_REGION = 0.002


class ViewArguments(Arguments):
    path: PathText
    page: int = Field(1, ge=1, description="From 1.")
    region: list[Annotated[float, Field(ge=0, le=1)]] | None = Field(
        None, description="[left, top, right, bottom], from 0 to 1, to magnify."
    )
    member: Member = None


class ViewResult(Result):
    pages: int
    page: int
    width: int
    height: int
    image: dict[str, Any] = Field(exclude=True)

    def content(self) -> list[dict[str, Any]]:
        return [self.image, {"type": "text", "text": self.model_dump_json()}]

    def worded(self) -> str:
        return f"[Page {self.page} of {self.pages}, shown at {self.width} x {self.height}.]"


@tool("Look at a page", wording=ViewResult.worded, seats=MAX_WHOLE_FILE_CALLS)
def view_file(call: Call, arguments: ViewArguments) -> ViewResult:
    """See a page of a PDF, image, office or HTML file as a picture. `path` can be http://localhost:PORT/… for
    a server that this turn started.
    """
    job, path = View(arguments.page, _region(arguments.region)), None
    if arguments.path.startswith(("http://", "https://")):
        source = Source.of_bytes("The page", _served_screenshot(call, arguments.path))
        picture, data = picture_of(source, job, is_office_file=False, cancel=call.cancel)
    else:
        with open_file(path := admit_read(call, arguments.path)) as file:
            source, head = file_or_member(file, arguments.member, call.cancel)
            is_office = is_office_file(source.name, head) or head.startswith(b"{\\rtf")
            if path.name.lower().endswith(_WEB_PAGES) and not arguments.member:
                source, is_office = Source.of_bytes(path.shown, _file_screenshot(call, path)), False
            elif not (is_office or is_pdf(source.name, head) or is_picture(head)):
                raise Refusal(
                    Code.INVALID, f"{source.shown} is no PDF, image, office file or web page. Use read_file."
                )
            picture, data = picture_of(source, job, is_office_file=is_office, cancel=call.cancel)
    if path:
        call.sent(path, len(data), hashlib.sha256(data).hexdigest())
    image = {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": picture.media_type}
    return ViewResult(
        pages=picture.pages, page=job.page, width=picture.width, height=picture.height, image=image
    )


if not host.HAS_FENCED_HELPERS:
    view_file.description = "See a page of a PDF, image or office file as a picture."


def _region(edges: list[float] | None) -> Region | None:
    match edges:
        case None:
            return None
        case [left, top, right, bottom] if min(right - left, bottom - top) >= _SMALLEST_REGION:
            return left, top, right, bottom
    raise Refusal(
        Code.INVALID, "`region` is [left, top, right, bottom], as in [0.5, 0, 1, 0.5] for the top right."
    )


def _file_screenshot(call: Call, path: SharedPath) -> bytes:
    offline = path.share.model_copy(update={"network": Network.OFF})
    return _screenshot(call, offline, PurePosixPath(path.seen).as_uri(), f"{path.shown} could not be opened.")


def _served_screenshot(call: Call, address: str) -> bytes:
    if not _OWN_SERVER.fullmatch(address) or (share := serving_share(call)) is None:
        raise Refusal(
            Code.INVALID, "Only a server that this turn started can be shown, as in http://localhost:5173/."
        )
    return _screenshot(call, share, address, "This turn has no server there. Start it as a background job.")


def _screenshot(call: Call, share: Share, address: str, failure: str) -> bytes:
    browser = next(filter(None, map(trusted_program, _BROWSERS)), None) if host.HAS_FENCED_HELPERS else None
    if not browser:
        raise Refusal(
            Code.INVALID, "Web pages are shown only on Linux, where Chromium is installed. Use read_file."
        )
    command = classify(shlex.join([browser, "--screenshot", address]))
    argv = (SHELL, "-c", _SCRIPT, browser, address)
    launch = Launch(
        argv,
        share,
        call.working_shares(),
        share.path,
        read_only=True,
        timeout_s=_SECONDS,
        output_bytes=16 * MIB,
    )
    outcome = start(call, *approve_browser(call, command, launch)).wait(call.request)
    check_page_text(outcome.stdout)
    with suppress(ValueError):
        if outcome.exit_code == 0 and not outcome.truncated:
            return base64.b64decode(outcome.stderr)
    raise Refusal(Code.INVALID, f"The page did not load in {_SECONDS} s." if outcome.timed_out else failure)
