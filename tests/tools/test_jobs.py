"""Jobs that are typed into, waited for, read in pieces, and kept past their turn."""

import json
import random
import string

import pytest

from harness.observing import tree, wait_until
from obsigen.content.text.command_output import Span, excerpts, piece_text
from obsigen.core.base.redaction import redact
from obsigen.core.fence.output import Output
from tests.core.fence.conftest import linux_only

SERVER = "python3 -u -m http.server 8123 --bind 127.0.0.1"
FETCH = "curl -fsS -m 60 http://localhost:8123/page"


def read_until(device, reply, words):
    """What the job prints from this reply on, until it has printed the words."""
    text = reply["stdout"]
    while words not in text:
        assert reply["running"], reply
        reply = device.call("job_output", job=reply["job"], since=reply["mark"], wait_s=60)
        text += reply["stdout"]
    return text


def ended(device, job):
    while (reply := device.call("job_output", job=job, wait_s=60))["running"]:
        pass
    return reply


def listed(cli):
    return [job["job"] for job in json.loads(cli("status", "--json").stdout)["jobs"]]


@pytest.mark.slow
@linux_only
def test_a_terminal_drives_a_debugger_and_passes_ctrl_c(device, folder):
    (folder / "a.py").write_text("import time\nx = 6 * 7\nbreakpoint()\nprint('asleep')\ntime.sleep(600)\n")
    job = device.run("python3 a.py", tty=True, background=True)
    read_until(device, job, "(Pdb) ")

    def typed(text, words):
        return read_until(device, device.call("job_input", job=job["job"], text=text), words)

    assert typed("p x\n", "(Pdb) ") == "42\n(Pdb) "
    typed("c\n", "asleep")
    typed("\x03", "Program interrupted")


@pytest.mark.slow
@linux_only
def test_input_ends_when_it_is_closed_or_nobody_can_type(device, folder):
    job = device.run("cat > got; echo done", tty=True, background=True)["job"]
    assert device.refusal("job_input", job=job, text="x" * 5000)["code"] == "too_large"
    device.call("job_input", job=job, text="one\ntwo", close=True, wait_s=0)
    assert (ended(device, job)["stdout"], tree(folder)) == ("done\n", {"got": "one\ntwo"})
    assert "has ended" in device.refusal("job_input", job=job, text="x")["message"]
    assert device.run("test -t 0 && test -t 1 && cat && echo yes >/dev/tty", tty=True)["stdout"] == "yes\n"
    plain = device.run("sleep 600", background=True)["job"]
    assert "tty: true" in device.refusal("job_input", job=plain, text="x")["message"]


@pytest.mark.slow
@linux_only
def test_a_yes_to_a_line_covers_neither_a_terminal_nor_a_later_turns_input(cli, folder, terminal):
    cli("share", folder)
    with terminal.device() as device:

        def asked(tool, word, **arguments):
            started = device.start(tool, **arguments)
            return terminal.answer(word), device.finish(started)

        assert "type" not in asked("run_command", "r", folder="S", command="sh")[0]
        shown, job = asked("run_command", "r", folder="S", command="sh", tty=True, keep=True)
        assert "type" in shown and "after the turn" in shown
        read_until(device, device.call("job_input", job=job["job"], text="echo $((6*7))\n"), "42")
        device.call("end_turn")
        call = {"job": job["job"], "text": "touch made\n"}
        assert device.refusal("job_input", meta={"turn": "p", "mode": "plan"}, **call)["code"] == "read_only"
        shown, refused = asked("job_input", "s", **call)
        assert ("touch made" in shown, refused["error"]["code"], tree(folder)) == (True, "skipped", {})
        asked("job_input", "y", **call)
        wait_until((folder / "made").exists)


@pytest.mark.slow
def test_job_output_waits_and_gives_only_what_is_new(device, folder):
    job = device.run(
        "echo one; until test -e go; do sleep 0.05; done; echo two; echo bad >&2", background=True
    )
    read_until(device, job, "one")
    first = device.call("job_output", job=job["job"])
    waiting = device.start("job_output", job=job["job"], since=first["mark"], wait_s=60)
    assert device.call("job_output", job=job["job"], since=first["mark"], wait_s=0.2)["stdout"] == ""
    assert not waiting.done()
    (folder / "go").touch()
    assert device.finish(waiting)["stdout"] == "two\n"
    assert [ended(device, job["job"])[name] for name in ("stdout", "stderr")] == ["one\ntwo\n", "bad\n"]
    assert device.refusal("job_output", job=job["job"], since="99:0")["code"] == "invalid"


def _secrets():
    chance = random.Random(1)

    def noise(size, letters=string.ascii_letters + string.digits):
        return "".join(chance.choices(letters, k=size))

    yield "token=ghp_", noise(36), " é\n"
    yield "AKIA", noise(16, string.ascii_uppercase), "\n"
    yield "aws_secret_access_key = ", noise(40), "\n"
    yield "postgres://app:", noise(20), "@db/app\n"
    yield "eyJ", f"{noise(20)}.eyJ{noise(30)}.{noise(43)}", "\n"
    yield "SG.", f"{noise(22)}.{noise(43)}", "\n"
    yield "rubygems_", noise(48, "0123456789abcdef"), "\n"
    yield "Authorization: Bearer ", noise(30), "\n"
    yield (
        "-----BEGIN PRIVATE KEY-----\n",
        f"{noise(64)}\n{noise(64)}\n{noise(20)}",
        "\n-----END PRIVATE KEY-----\n",
    )


@pytest.mark.parametrize("parts", list(_secrets()), ids=lambda parts: parts[0].strip())
def test_wherever_output_is_cut_the_pieces_are_redacted_as_the_whole_is(parts):
    whole = "".join(parts).encode()
    assert parts[1][-12:] not in redact(whole.decode())
    for cut in range(len(whole)):
        output = Output(65536)
        output.add(whole[:cut])
        first, mark = piece_text(output.since(0), is_last=False)
        output.add(whole[cut:])
        both = first + piece_text(output.since(mark), is_last=True)[0]
        # A token's fixed start, such as "gh", is no secret and may go ahead.
        ahead = [parts[0][start:cut] for start in range(len(parts[0]) + 1)]
        assert both in [redact(whole.decode()).replace("[", f"{text}[", 1) for text in ahead], cut


@pytest.mark.parametrize("prompt", [">>> ", "(gdb) ", "sqlite>", "Password:", "building...", "ready"])
def test_a_prompt_is_not_held_back(prompt):
    output = Output(100)
    output.add(prompt.encode())
    assert piece_text(output.since(0), is_last=False) == (prompt, len(prompt))


def test_a_reader_who_falls_behind_is_told_how_much_is_gone():
    output = Output(20)
    output.add(b"".join(b"%04d\n" % number for number in range(10)))
    assert output.since(45).data == b"0009\n"
    assert output.since(20)[1:3] == (b"[... 25 bytes left out ...]\n0009\n", 50)


@pytest.mark.slow
@linux_only
def test_a_kept_job_serves_later_turns_and_its_late_writes_are_undone(device, folder, cli):
    (folder / "page").write_text("hello")
    device.meta = {"turn": "first"}
    job = device.run(
        f"(until test -e /tmp/go -o -e go; do sleep 0.05; done; echo late >page) & {SERVER}", keep=True
    )
    plain = device.run("sleep 600", background=True)["job"]
    read_until(device, job, "Serving")
    assert listed(cli) == [job["job"], plain]
    assert device.call("end_turn")["kept_jobs"] == listed(cli) == [job["job"]]
    assert "python3" in cli("status").stdout

    device.meta = {"turn": "second"}
    assert device.run(FETCH)["stdout"] == "hello"
    assert device.run(FETCH, meta={"turn": "plan", "mode": "plan"})["exit_code"] == 7
    assert "GET /page" in device.call("job_output", job=job["job"])["stderr"]
    assert device.refusal("job_output", job=plain)["code"] == "not_found"
    device.call("end_turn")
    (folder / "go").touch()
    wait_until(lambda: (folder / "page").read_text() == "late\n")
    device.undo("first")
    assert (tree(folder), listed(cli)) == ({"page": "hello", "go": ""}, [])


@pytest.mark.slow
def test_a_kept_job_outlives_a_hooks_end_of_turn_but_not_a_pause(device, cli):
    job = device.run("sleep 600", keep=True)["job"]
    cli("end-turn")
    cli("end-turn")
    assert listed(cli) == [job]
    assert cli("audit", "--json").stdout.count('"turn_ended"') == 1
    cli("pause")
    wait_until(lambda: not listed(cli))
    cli("resume")
    assert ended(device, job)["exit_code"] == 143


@linux_only
def test_a_kept_job_stays_out_of_files_that_the_user_replaces_or_adds(device, folder):
    def save(name, text):
        (folder / "draft").write_text(text)
        (folder / "draft").replace(folder / name)

    save(".env", "old")
    save(".envrc", "old")
    (folder / "look").write_text(
        "until test -e go && eval $1; do sleep 0.05; done; cat .env .env.local; test -w .envrc && echo free"
    )
    kept = device.run("sh look '! test -s .env -o -s .env.local -o -w .envrc'", keep=True)
    plain = device.run("sh look true", background=True)
    for name in (".env", ".env.local", ".envrc"):
        save(name, "new")
    (folder / "go").touch()
    assert ended(device, kept["job"])["stdout"] == ""
    assert ended(device, plain["job"])["stdout"] == "newnewfree\n"


@pytest.mark.slow
def test_processor_time_is_summed_over_a_commands_processes(device, cli):
    cli("config", "command-cpu-seconds", 1)
    assert device.run("sleep 1.3")["exit_code"] == 0
    spent = device.run("while :; do sh -c 'i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done'; done")
    assert (spent["exit_code"], spent["timed_out"]) == (143, False)
    assert "command-cpu-seconds" in spent["notes"][0]


def test_only_the_ends_of_a_huge_output_are_held_and_a_page_says_what_is_gone():
    output = Output(20, 100)
    output.add("".join(f"{number:04}\n" for number in range(100)).encode())
    text, rest = "", range(500)
    while rest:
        (page,) = excerpts([output], [Span(rest.start, rest.stop)], None, is_last=True)
        text, rest = text + page.text, page.rest
    assert "0008\n0009\n[... 405 bytes are no longer held ...]\n0091\n" in text and text.endswith("0099\n")
    shown = output.text()
    output.shrink()
    assert (output.held_bytes, output.text()) == (20, shown)


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("options", [{"keep": True}, {"background": True}])
@pytest.mark.parametrize("hosts", [(), ("--host", "example.invalid")])
def test_a_servers_reply_says_how_the_user_sees_it_and_exec_reaches_it(device, folder, cli, options, hosts):
    (folder / "page").write_text("hello")
    cli("share", folder, *hosts)
    cli("exec", "--", *FETCH.split(), status=7)
    reply = device.run(SERVER, **options)
    assert "can't open its address" in reply["notes"][0]
    read_until(device, reply, "Serving")
    (note,) = device.call("job_output", job=reply["job"])["notes"]
    assert "`obsigen-runtime open 8123`" in note and ("ends with this turn" in note) != ("keep" in options)
    assert cli("exec", "--", *FETCH.split()).stdout == "hello"
    assert device.run("sleep 60", background=True)["notes"] == []


@linux_only
@pytest.mark.slow
def test_exec_does_not_join_the_server_of_another_folder(device, home, cli):
    (home / "T").mkdir()
    cli("share", home / "T")
    read_until(device, device.run(SERVER, keep=True), "Serving")
    cli("exec", "--folder", "T", "--", "curl", "localhost:8123", status=7)
    cli("exec", "--folder", "S", "--", "curl", "localhost:8123")
