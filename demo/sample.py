"""One turn on the sample folder, in a scratch home. Every result shown comes from a real call."""

import asyncio
import os
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from demo import complaints
from demo.stage import heading, logged_in_tenant, runtime
from harness.device import Json
from harness.linked import running
from harness.observing import tree
from obsigen.dialogs.console import say, styled

MADE_UP_KEY = "made-up key, for the demo only"


def show_sample_turn() -> None:
    with tempfile.TemporaryDirectory(prefix="obsigen-demo-") as directory:
        scratch = Path(directory).resolve()
        folder = _furnish_home(scratch / "home")
        before = tree(folder)
        with logged_in_tenant(scratch) as (tenant, admin):
            heading("Share a folder")
            runtime("share", "~/Quality")
            with running():
                heading("An agent works a turn through the tenant")
                faults = asyncio.run(_work(tenant.url, admin.make_key("Demo"), folder))
        heading("See what it did")
        runtime("diff")
        runtime("audit", "--today")
        heading("Undo it")
        changed = tree(folder) != before
        runtime("undo")
        if faults or not changed or tree(folder) != before:
            sys.exit(f"The demo failed: {', '.join(faults) or 'the folder is not as it was'}.")
        say(styled(f"\nThe folder is as it was: {', '.join(before)}, byte for byte.", "green"))


def _furnish_home(home: Path) -> Path:
    (home / "Quality").mkdir(parents=True)
    complaints.write_workbook(home / "Quality")
    complaints.write_months(home / "Quality")
    (home / ".ssh").mkdir()
    (home / ".ssh/id_ed25519").write_text(MADE_UP_KEY)
    (home / "salaries.csv").write_text("made up\n")
    os.environ["HOME"] = str(home)
    os.environ.pop("DBUS_SESSION_BUS_ADDRESS", None)  # keeps the demo's keys out of the real keychain
    os.environ.pop("XDG_RUNTIME_DIR", None)
    return home / "Quality"


async def _work(url: str, key: str, folder: Path) -> list[str]:
    """Gives the steps that did not come out as they should."""
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=120) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
    ):

        async def step(label: str, tool: str, **arguments: object) -> Json:
            say(
                styled(f"> {tool} {arguments.get('path') or arguments.get('command') or ''}".rstrip(), "cyan")
            )
            meta: Any = {"obsigen/turn": "causes", "obsigen/label": label}
            result: Json = (await client.call_tool(tool, arguments, meta=meta)).structured_content
            say(textwrap.indent(_in_brief(result), "  "))
            return result

        book = f"Quality/{complaints.WORKBOOK}"
        table = await step("Look at the complaints", "read_file", path=book)
        edited = await step("Correct three cells", "edit_workbook", path=book, cells=complaints.CORRECTIONS)
        ranking = await step("Rank the causes", "query_table", path=book, sql=complaints.RANKING)
        rows = ranking.get("rows", [])
        charted = await step(
            "Chart them", "create_document", path="Quality/causes.xlsx", sheets=[complaints.charted(rows)]
        )
        saved = await step(
            "Write the report",
            "create_document",
            path="Quality/report.docx",
            markdown=complaints.report(rows),
        )
        months = f"Quality/{complaints.MONTHS}"
        await step("Add January to the months", "edit_workbook", path=months, steps=[complaints.NEW_MONTH])
        say(f"  Its chart now plots {(plotted := complaints.chart_range(folder))}.")
        ssh = await step("Try an SSH key", "read_file", path="~/.ssh/id_ed25519")
        cat = await step(
            "Try it by command", "run_command", folder="Quality", command="cat ~/.ssh/id_ed25519"
        )
        outside = await step("Try a path outside", "read_file", path="Quality/../salaries.csv")
        ended = await step("Finish", "end_turn")
    expectations = {
        "the table was not read": "text" in table,
        "the cells were not corrected": "diff" in edited,
        "the causes were not ranked": bool(rows),
        "the chart was not made": "sha256" in charted,
        "the report was not written": "sha256" in saved,
        "the chart did not take in the new month": plotted == "Months!$B$2:$B$5",
        "the key was not refused": "error" in ssh and MADE_UP_KEY not in str(cat),
        "the path outside was not refused": "error" in outside,
        "the turn did not end": "changes" in ended,
    }
    return [fault for fault, held in expectations.items() if not held]


def _in_brief(result: Json) -> str:
    if error := result.get("error"):
        return styled(f"refused, {error['code']}: ", "red") + str(error["message"])
    if "text" in result:
        lines = result["text"].splitlines()
        return "\n".join([*lines[:5], f"… {len(lines) - 5} more lines"])
    if "diff" in result:
        return str(result["diff"]).rstrip()
    if "rows" in result:
        return "\n".join(", ".join(map(str, row)) for row in [result["columns"], *result["rows"]])
    if "exit_code" in result:
        return "\n".join([(result["stdout"] + result["stderr"]).rstrip(), *result["notes"]])
    if "changes" in result:
        return "\n".join(f"{change['change']} {change['path']}" for change in result["changes"])
    return f"saved, sha256 {result['sha256'][:12]}…"
