import asyncio
import base64
import io
import json
import os
import random
import re
import subprocess

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

from harness.device import PATIENCE, PROGRAM, Device
from tests.support.samples import TOKEN

SMALLEST_CLIENT_BYTES = 10_000
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


@pytest.fixture
def agent(cli, folder):
    cli("share", folder, "--ask", "outside")
    with Device(arguments=["--agent"]) as running:
        yield running


def pages(agent, tool, **arguments):
    """Goes on as each page says, and gives the rows of them all."""
    rows, more = [], {}
    while True:
        text = agent.text(tool, **arguments | more)
        assert len(json.dumps(text, ensure_ascii=False).encode()) <= SMALLEST_CLIENT_BYTES
        assert "left out here" not in text
        rows += [row for row in text.split("\n") if not row.startswith("[")]
        if not (advice := re.search(r"Go on with (.*)\.\]$", text)):
            return rows
        more = {name: json.loads(value) for name, value in re.findall(r'(\w+)=("[^"]*"|\d+)', advice[1])}


def tools_of(device):
    return {tool["name"]: tool for tool in device.request("tools/list").result(PATIENCE)["result"]["tools"]}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_client_gets_text_and_pictures_with_no_json_twin(cli, folder, mode):
    cli("share", folder)
    (folder / "a.txt").write_text('say "one"\ntwo\n')
    (folder / "a.png").write_bytes(PNG)

    async def work():
        arguments = [PROGRAM[1], "stdio", "--agent"]
        server = StdioServerParameters(command=PROGRAM[0], args=arguments, env=dict(os.environ))
        async with Client(server, mode=mode) as client:
            await client.list_tools()
            return [
                await client.call_tool("read_file", {"path": f"S/a.{end}"}) for end in ("txt", "png", "x")
            ]

    text, picture, refused = replies = asyncio.run(work())
    assert [block.text for block in text.content] == ['1\tsay "one"\n2\ttwo']
    assert picture.content[1].type == "image"
    assert refused.is_error and refused.content[0].text.startswith("not_found: S/a.x does not exist")
    assert [reply.structured_content for reply in replies] == [None] * 3


@pytest.mark.slow
def test_a_long_file_comes_whole_in_pages_that_fit(agent, folder):
    for line in ("", "a", "žluťoučký 馬 " * 9, '"\\\t' * 30):
        (folder / "a.txt").write_text(f"{line}\n" * 1500)
        assert pages(agent, "read_file", path="S/a.txt") == [f"{number}\t{line}" for number in range(1, 1501)]


def test_a_line_longer_than_a_page_comes_whole(agent, folder):
    line = "".join(f"{number}é," for number in range(30_000))
    (folder / "a.js").write_text(f"first\n{line}\nlast\n")
    rows = pages(agent, "read_file", path="S/a.js")
    assert "".join(row[2:] for row in rows if row.startswith("2\t")) == line
    assert (rows[0], rows[-1]) == ("1\tfirst", "3\tlast")


def test_bytes_listings_and_matches_come_whole_in_pages_that_fit(agent, folder):
    names = [f"{number:04}-{'ž' * 40}.txt" for number in range(400)]
    for name in names:
        (folder / name).write_text("a hit\n")
    listed = [line.rpartition("\t")[0] for line in pages(agent, "list_directory", path="S")]
    assert listed == [f"{name}\t6" for name in names]
    assert pages(agent, "find_files", path="S", glob="*.txt") == [f"S/{name}" for name in names]
    assert pages(agent, "search_text", path="S", pattern="hit") == [f"S/{name}:1:a hit" for name in names]
    (folder / "bytes").write_bytes(data := bytes(range(256)) * 80)
    assert b"".join(map(base64.b64decode, pages(agent, "read_file", path="S/bytes", base64=True))) == data


@pytest.mark.parametrize(
    ("client", "cut_at"),
    [
        ("claude-code", 50_000),
        ("gemini-cli-mcp-client", 40_000),
        ("codex-mcp-client", 10_000),
        ("Visual Studio Code", 8192),
        (7, 10_000),
    ],
)
def test_a_page_is_as_long_as_its_client_takes(agent, folder, client, cut_at):
    (folder / "a.py").write_text(
        "".join(f"value_{number} = compute({number}, 'some text')\n" for number in range(3000))
    )
    read = {"name": "read_file", "arguments": {"path": "S/a.py", "limit": 3000}}
    stateless = agent.request(
        "tools/call", read | {"_meta": {"io.modelcontextprotocol/clientInfo": {"name": client}}}
    )
    texts = [stateless.result(PATIENCE)["result"]["content"][0]["text"]]
    agent.request("initialize", {"clientInfo": {"name": client}}).result(PATIENCE)
    texts.append(agent.text("read_file", path="S/a.py", limit=3000))
    texts.append(agent.text("run_command", folder="S", command="cat a.py"))
    assert all(0.6 * cut_at < len(json.dumps(text)) < cut_at and "The middle" not in text for text in texts)


@pytest.mark.slow
def test_what_a_reply_left_out_is_read_on_redacted_and_logged_without_a_second_run(agent, folder, home, cli):
    script = f"echo ran >>runs; seq -f 'é \"%g\" {TOKEN}' 4000; seq -f 'e%g' 3000 >&2"
    (folder / "a.sh").write_text(script)
    text = agent.text("run_command", folder="S", command="sh a.sh")
    job, since = re.search(r'job="(.*?)", since="(.*?)"', text).groups()
    rows = [row for row in text.split("\n") if not row.startswith("[")] + pages(
        agent, "job_output", job=job, since=since
    )
    printed = [*(f'é "{number}" ' for number in range(1, 4001)), *(f"e{number}" for number in range(1, 3001))]
    assert sorted(re.sub(r"\[redacted .*\]", "", row) for row in rows) == sorted(printed)
    assert (folder / "runs").read_text() == "ran\n"
    stored = b"".join(path.read_bytes() for path in (home / ".obsigen").rglob("*") if path.is_file())
    sent = [
        json.loads(line)
        for path in (home / ".obsigen/state/log").iterdir()
        for line in path.read_text().splitlines()
        if "command_step" in line
    ]
    assert b"e1500" not in stored and sum(entry["size"] for entry in sent) >= len("\n".join(rows).encode())


def test_a_token_that_two_pages_share_is_redacted_in_both(agent):
    text = agent.text(
        "run_command", folder="S", command=f"for n in $(seq 900); do printf '%s ' {TOKEN}; done"
    )
    job, since = re.search(r'job="(.*?)", since="(.*?)"', text).groups()
    rows = [*text.split("\n")[1:-1], *pages(agent, "job_output", job=job, since=since)]
    assert not re.sub(r"\[[^]]*\]| ", "", "".join(rows))


def test_a_search_gives_each_line_round_its_matches_once(agent, folder):
    (folder / "a.txt").write_text(
        "".join(f"{'hit' if number % 9 in (1, 3) else 'row'} {number}\n" for number in range(1, 40))
    )
    by_grep = subprocess.run(
        ["grep", "-HnC2", "hit", "S/a.txt"], cwd=folder.parent, capture_output=True, text=True
    )
    assert agent.text("search_text", path="S", pattern="hit", context=2) == by_grep.stdout.rstrip()


@pytest.mark.slow
def test_context_is_redacted_and_crosses_blocks_and_pages(agent, folder):
    lines = [f"{'hit' if number % 700 == 0 else 'row'} {number} {'x' * 60}" for number in range(1, 40_000)]
    lines[700] = TOKEN
    (folder / "a.txt").write_text("\n".join(lines))
    rows = pages(agent, "search_text", path="S", pattern="hit", context=30)
    given = {int(row.split()[0][8:].replace(":", "-").partition("-")[0]) for row in rows if row != "--"}
    assert given == {hit + step for hit in range(700, 40_000, 700) for step in range(-30, 31)}
    assert TOKEN not in "".join(rows) and rows[31].startswith("S/a.txt-701-[redacted ")


@pytest.mark.slow
def test_end_turn_names_the_users_files_and_counts_what_programs_made(agent, folder):
    (folder / ".gitignore").write_text("build/\n")
    subprocess.run(["git", "init", "-q", folder], check=True)
    made = "mkdir build; touch build/{1..9}.o {a,b,z}.py; python3 -m compileall -q .; git add z.py"
    agent.text("run_command", folder="S", command=made)
    *named, last = agent.text("end_turn").split("\n")[1:]
    assert named == ["created S/a.py", "created S/b.py", "created S/z.py"]
    assert re.fullmatch(r"and \d+ generated or ignored by git: S/build", last)


@pytest.mark.slow
def test_end_turn_tells_of_commits_and_not_of_gits_sample_hooks(agent):
    line = "git init -q && git -c user.name=S -c user.email=s@example.com commit -qm a --allow-empty"
    agent.text("run_command", folder="S", command=line)
    told = agent.text("end_turn")
    assert "commits or branches changed in S" in told and ".sample" not in told


@pytest.mark.slow
def test_end_turn_names_the_files_of_a_worktree_in_an_ignored_folder(agent, folder):
    (folder / ".gitignore").write_text(".trees\nbuild\n")
    commit = "git -c user.name=S -c user.email=s@example.com commit -qm a"
    line = f"git init -q && git add -A && {commit} && git worktree add -q .trees/x"
    subprocess.run(line, shell=True, cwd=folder, check=True)
    agent.text("run_command", folder="S", command="cd .trees/x; mkdir build; touch a.py build/a.o ../log")
    named = [line for line in agent.text("end_turn").split("\n") if line.startswith("created")]
    assert named == ["created S/.trees/x/a.py"]


def test_a_command_gives_both_ends_of_its_output_and_its_status(agent):
    text = agent.text("run_command", folder="S", command="seq 50000; echo oh >&2; exit 3")
    assert text.split("\n")[1:3] == ["1", "2"] and text.endswith("50000\n[stderr]\noh\n[Exit 3.]")
    assert "left out here" in text and len(json.dumps(text)) <= SMALLEST_CLIENT_BYTES


@pytest.mark.slow
def test_output_that_was_cut_for_a_model_is_not_logged_as_sent(agent, cli):
    text = agent.text("run_command", folder="S", command="seq 100000")
    sent = sum(json.loads(line)["size"] for line in cli("audit", "--sent", "--json").stdout.splitlines())
    assert sent == len(text.partition("\n")[2].removesuffix("[Exit 0.]"))


@pytest.mark.slow
def test_tables_documents_and_faults_are_worded(agent, folder):
    (folder / "t.csv").write_text("n,name\n" + "".join(f'{number},"a, b"\n' for number in range(900)))
    lines = agent.text("query_table", path="S/t.csv", sql="SELECT n, name, name || name FROM data").split(
        "\n"
    )
    assert lines[1] == '0,"a, b","a, ba, b"' and lines[-2].startswith("[More rows follow.")
    assert lines[-3] == f'{len(lines) - 4},"a, b","a, ba, b"'
    agent.text("create_document", path="S/a.pdf", markdown="Hello")
    assert "\tHello" in agent.text("read_file", path="S/a.pdf")
    page = agent.start("view_file", path="S/a.pdf").result(PATIENCE)["result"]["content"]
    assert page[0]["text"].startswith("[Page 1 of 1") and page[1]["type"] == "image"
    assert "syntax error at line 2" in agent.text("write_file", path="S/a.json", content="{\n]")


@pytest.mark.slow
def test_a_large_picture_is_scaled_to_what_a_provider_takes(agent, folder):
    Image.frombytes("L", (8200, 1200), random.Random(1).randbytes(8200 * 1200)).save(
        folder / "a.png", compress_level=0
    )
    picture = agent.start("read_file", path="S/a.png").result(PATIENCE)["result"]["content"][1]
    assert len(picture["data"]) < 5_000_000 < (folder / "a.png").stat().st_size
    assert Image.open(io.BytesIO(base64.b64decode(picture["data"]))).width <= 2000


@pytest.mark.slow
def test_end_turn_is_short_however_much_changed(agent):
    agent.text("run_command", folder="S", command="touch $(seq 300)")
    lines = agent.text("end_turn").split("\n")
    assert lines[0].endswith("ended with 300 changes.") and lines[21:] == ["and 280 more"]


@pytest.mark.slow
def test_the_definitions_are_small_and_plain(agent):
    """`./dev trials agents` counts their tokens. One takes over 3.5 of these bytes."""
    told = [[tool["name"], tool["description"], tool["inputSchema"]] for tool in tools_of(agent).values()]
    listed = json.dumps(told, separators=(",", ":"))
    assert "read_attachment" not in listed
    assert len(listed) <= 3.5 * 5000
    assert not re.search(r'"(\$ref|\$defs|null|outputSchema|default)"', listed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "listed", "unlisted"),
    [
        (["--read-only"], {"read_file", "run_command", "job_stop"}, {"write_file", "edit_file", "move_path"}),
        (["--tools", "read_file"], {"read_file", "end_turn"}, {"search_text", "run_command", "job_output"}),
    ],
)
def test_a_tool_that_no_share_allows_is_not_listed(cli, home, folder, options, listed, unlisted):
    cli("share", folder, *options)
    with Device(arguments=["--agent"]) as agent:
        assert listed <= set(tools_of(agent)) and not unlisted & set(tools_of(agent))
        (home / "T").mkdir()
        cli("share", home / "T")
        assert unlisted <= set(tools_of(agent))


def test_a_tenant_that_asks_for_the_form_gets_the_fields_too(device, folder):
    (folder / "a.txt").write_text("one\n")
    reply = device.start("read_file", path="S/a.txt", meta={"form": "agent"}).result(PATIENCE)["result"]
    assert (reply["content"][0]["text"], reply["structuredContent"]["text"]) == ("1\tone", "one\n")
