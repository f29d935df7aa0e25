import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from obsigen.core.access.gate import TurnTerms, judge_command
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.questions import Question, command_question, handover_line
from obsigen.core.access.share import Share
from obsigen.core.access.shell.classes import classify
from obsigen.core.base.errors import Refusal
from obsigen.dialogs.surface import paginate, purpose_line, request_line
from obsigen.dialogs.terminal import cut_for_terminal

QUALITY = Share(name="Quality", path="/data/Quality")


def question(line, share=QUALITY, outside_fence=False, **shown):
    command = classify(line)
    ask = judge_command(command, share, TurnTerms(), outside_fence=outside_fence)
    return command_question(command, share, ask, **shown)


def test_the_network_and_a_missing_fence_are_said_plainly():
    online = question("make", Share(name="S", path="/data/S", network="on"))
    assert "The network is on: it can send files out." in online.details
    assert not any("network" in detail for detail in question("make").details)
    outside = question("git push", outside_fence=True, coverage_gap="Large files can't be undone.")
    assert outside.title.startswith("Run outside the fence")
    assert outside.details[0].startswith("The fence is off")
    assert outside.details[-1] == "Large files can't be undone."


def test_the_directory_and_the_input_are_shown():
    shown = question("python3 -", cwd=SharedPath(QUALITY, ("dev db",)), stdin="a\nb")
    assert shown.subject == "python3 -\nIn the subfolder: dev db\nWith this input: a↵\nb"


def test_characters_that_hide_or_reorder_text_are_spelled_out():
    shown = question("rm \u202etxt.a \u05d0 \x1b[2K\r\u200b↵ \\n\nls")
    assert shown.subject == "rm \\u202etxt.a \\u05d0 \\x1b[2K\\r\\u200b\\u21b5 \\n↵\nls"
    asked = shown.in_turn("t", 'Tidy\u202e up · x"\nIt only reads.')
    said = [*purpose_line(asked), *request_line(asked)]
    assert said == ['The agent says: "x\'\\nIt only reads."', 'It gives your request as: "Tidy\\u202e up"']


def test_a_pile_of_accents_is_spelled_out_but_a_decomposed_letter_is_not():
    assert question("rm e\u0323\u0302 e\u0301\u0301\u0301").subject == "rm e\u0323\u0302 e" + "\\u0301" * 3


def test_input_too_long_to_read_is_refused():
    with pytest.raises(Refusal, match="Write them to files") as refused:
        question("python3 -", stdin="x" * 5_000_000)
    assert refused.value.code == "too_large"


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text("ab \n漢", min_size=1, max_size=200))
def test_pages_hold_all_the_text_and_only_the_last_can_say_yes(text):
    pages = paginate(Question("Run?", text), lambda text: cut_for_terminal(text, columns=7, rows=3))
    assert "".join(page.body for page in pages).replace("\n", "") == text.replace("\n", "")
    assert ["run" in page.buttons for page in pages] == [False] * (len(pages) - 1) + [True]
    for page in pages:
        widths = [len(line) + line.count("漢") for line in page.body.split("\n")]
        assert sum(max(1, -(-width // 7)) for width in widths) <= 3


@pytest.mark.parametrize(
    ("line", "stdin", "output"),
    [
        ('basename "$PWD"', None, "it's here\n"),
        ("echo 'a\\b'\necho \x1b[201~\u202eé", None, "a\\b\n\x1b[201~\u202eé\n"),
        ("cat; echo end", "'$(id)'\n", "'$(id)'\nend\n"),
    ],
)
def test_a_handed_over_line_is_one_plain_line_that_does_the_same(line, stdin, output, folder):
    (folder / "it's here").mkdir()
    pasted = handover_line(line, str(folder / "it's here"), stdin)
    assert pasted.isprintable()
    assert subprocess.run(["bash", "-c", pasted], capture_output=True).stdout.decode() == output


def test_no_part_of_a_handed_over_line_runs_in_the_wrong_directory(folder):
    pasted = handover_line("true; echo ran", str(folder / "gone"), None)
    assert subprocess.run(["bash", "-c", pasted], capture_output=True).stdout == b""
