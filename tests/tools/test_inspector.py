"""The official MCP Inspector lists and calls every tool, and holds each answer against its schema."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.device import PATIENCE, PROGRAM
from tests.support.samples import PNG, edit, put

pytestmark = pytest.mark.heavy

NODE_BIN = Path(__file__).parents[1] / "node/node_modules/.bin"
# The Inspector starts a server for each call. This joins them all to one Runtime, where a job lives on.
RELAY = """
import os, select, sys
requests, replies = os.open(sys.argv[1], os.O_WRONLY), os.open(sys.argv[2], os.O_RDONLY)
while data := os.read(source := select.select([0, replies], [], [])[0][0], 4096):
    os.write(1 if source == replies else requests, data)
"""


@pytest.fixture
def inspector(folder, cli, tmp_path):
    cli("share", folder, "--ask", "outside")
    (tmp_path / "relay.py").write_text(RELAY)
    pipes = [tmp_path / "requests", tmp_path / "replies"]
    for pipe in pipes:
        os.mkfifo(pipe)
    requests, replies = (os.open(pipe, os.O_RDWR) for pipe in pipes)
    with open(pipes[0]) as stdin:
        runtime = subprocess.Popen([*PROGRAM, "stdio"], stdin=stdin, stdout=replies, start_new_session=True)

    def run(*options):
        server = [sys.executable, tmp_path / "relay.py", *pipes]
        command = [NODE_BIN / "node", NODE_BIN / "mcp-inspector", "--cli", *server, *options]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, stdin=subprocess.DEVNULL
        )

    yield run
    os.close(requests)
    runtime.terminate()
    runtime.wait(PATIENCE)
    os.close(replies)


def test_the_inspector_lists_and_calls_every_tool(inspector, folder):
    listing = inspector("--method", "tools/list", "--strict")
    assert listing.returncode == 0, listing.stderr
    tools = {tool["name"]: tool for tool in json.loads(listing.stdout)["tools"]}
    for tool in tools.values():
        assert (
            len(tool["description"]) > 40 and tool["outputSchema"] and "readOnlyHint" in tool["annotations"]
        )
        assert all(field["description"] for field in tool["inputSchema"].get("properties", {}).values())
    called = set()

    def call(tool, /, **arguments):
        pairs = [f"{key}={json.dumps(value)}" for key, value in arguments.items()]
        done = inspector("--method", "tools/call", "--tool-name", tool, *["--tool-arg"] * bool(pairs), *pairs)
        assert done.stdout, done.stderr
        called.add(tool)
        return json.loads(done.stdout)["structuredContent"]

    assert call("list_folders")["folders"][0]["name"] == "S"
    assert call("make_directory", path="S/d") == {"path": "S/d"}
    assert call("write_file", path="S/d/a.py", content="a = (\n")["syntax"]["line"] == 1
    assert "+a = 1" in call("edit_file", path="S/d/a.py", edits=edit("(", "1"))["diff"]
    assert call("move_path", source="S/d/a.py", destination="S/b.py") == {"path": "S/b.py"}
    assert call("delete_path", path="S/d") == {"path": "S/d"}
    assert call("read_file", path="S/b.py")["text"] == "a = 1\n"
    assert [entry["name"] for entry in call("list_directory", path="S")["entries"]] == ["b.py"]
    assert call("copy_path", source="S/b.py", destination="S/b.txt") == {"path": "S/b.txt"}
    assert call("find_files", path="S", glob="*.py")["paths"] == ["S/b.py"]
    assert call("search_text", path="S", pattern="a =")["matches"][0]["line"] == 1
    assert Path(call("save_result", name="r.md", content="done")["path"]).read_text() == "done"
    sheet = {"name": "Costs", "rows": [["Cost"], [1]]}
    assert call("create_document", path="S/c.xlsx", sheets=[sheet])["sha256"]
    assert (
        "+Costs!A2: 5" in call("edit_workbook", path="S/c.xlsx", cells=[{"cell": "A2", "value": 5}])["diff"]
    )
    assert call("query_table", path="S/c.xlsx", sql="SELECT Cost FROM Costs")["rows"] == [[5]]
    put(folder, {"a.png": PNG})
    assert call("move_paths", moves=[{"source": "S/a.png", "destination": "S/b.png"}]) == {"moved": 1}
    assert call("view_file", path="S/b.png")["pages"] == 1
    job = call("run_command", folder="S", command="cat", background=True, tty=True)["job"]
    assert call("job_input", job=job, text="hello\n", wait_s=60)["stdout"] == "hello\n"
    assert call("job_output", job=job)["running"] is True
    assert call("job_stop", job=job)["running"] is False
    ended = call("end_turn")
    assert {"path": "S/b.py", "change": "created"}.items() <= next(
        change for change in ended["changes"] if change["path"] == "S/b.py"
    ).items()
    # Only the user can confirm an undo, and there is no one to ask here.
    assert call("undo_turn", turn=ended["turn"])["error"]["code"] == "no_consent"
    assert called == set(tools)
