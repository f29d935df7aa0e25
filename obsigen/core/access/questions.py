"""The questions that a person is asked, and their answers. All text in a `Question` is safe to show."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from obsigen.core.access.gate import Ask, Reason
from obsigen.core.access.hosts import Zone, parse_host
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.rules import autorun_by
from obsigen.core.access.share import Network, Share
from obsigen.core.access.shell.classes import Command
from obsigen.core.access.shell.programs import Risk
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.visible import count_text, size_text, some_of, visible
from obsigen.core.system.host import host

_MAX_SHOWN_CHARACTERS = 65_536
LINE_END = "↵"
# Accents piled on one letter draw over other lines.
_PILED_ACCENTS = re.compile("[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff]{3,}")
_CLASS_IN_WORDS = {
    Risk.READ: "It only reads.",
    Risk.APPEND: "It creates files or adds to them.",
    Risk.DELETE: "It can delete or overwrite files.",
    Risk.EXECUTE: "It runs a program that can change files.",
}
_REDACTED = "Its values are redacted in what is sent, unless the program disguises them."
_COVERS_THE_KIND = "A yes also lets this command change the folder's other files of that kind, in this turn."
_OR_ALLOW = ', or let such commands run unasked with `obsigen-runtime share PATH --allow "COMMAND"`.'
_OFFLINE = "It has no internet."
_PURPOSE_CHARACTERS = 200
_QUOTATION_MARKS = re.compile('["\u201c-\u201f\u2033\u02ba\u02dd\u02ee\u275d\u275e\u301d-\u301f\uff02]')
_LONGEST_IN_A_BUTTON = 16
_MOST_NAMED = 20
_SENDS = "They can send there anything in the shared folders, and undo can't take that back."
_ZONE_WARNINGS = {
    Zone.LOOPBACK: "That includes a service of your own on this computer, outside the fence.",
    Zone.LINK_LOCAL: "That includes a link-local address, where a cloud computer gets its credentials.",
    Zone.PRIVATE: "That includes an address in your own network.",
    None: "A name may lead into your own network.",
}


class Answer(StrEnum):
    RUN = "run"
    RUN_LEND = "run_lend"
    RUN_ALL = "run_all"
    SKIP = "skip"
    TERMINAL = "terminal"
    UNANSWERED = "unanswered"

    @property
    def is_yes(self) -> bool:
        return self in (Answer.RUN, Answer.RUN_LEND, Answer.RUN_ALL)


@dataclass(frozen=True, slots=True)
class Question:
    title: str
    subject: str
    """What is to be done. With `details`, it must be seen whole before a yes counts."""
    details: tuple[str, ...] = ()
    yes: str = "Run"
    handover: str | None = None
    """The line that "To terminal" gives to the user. Without it there is no such button."""
    offers_all: bool = False
    lends: str | None = None
    """The label of a yes that also lends the env files for this turn, if that is offered."""
    warning: bool = False
    """A yes would allow something that the fence does not contain, or that undo can't take back."""
    folder: str | None = None
    """The path of the share that it is about."""
    turn: str = ""
    request: str | None = None
    purpose: str | None = None
    """The agent's own words, for the turn and for the step. A dialog marks them so, and may cut them off."""

    @property
    def answers(self) -> dict[Answer, str]:
        """Each button, with its label."""
        offered = {
            Answer.RUN: self.yes,
            Answer.RUN_LEND: self.lends,
            Answer.RUN_ALL: self.offers_all and "Run all in this turn",
            Answer.SKIP: "Skip",
            Answer.TERMINAL: self.handover and "To terminal",
        }
        return {answer: label for answer, label in offered.items() if label}

    def in_turn(self, name: str, label: str | None, said: str | None = None) -> "Question":
        """A label is the step's purpose, with the request and " · " before it if the agent gives that.

        A purpose that is `said` in the call itself takes the place of the label's.
        """
        request, _, purpose = visible(label or "").rpartition(" · ")
        purpose = _one_short_line(said or "") or purpose
        return replace(self, turn=visible(name), request=request or None, purpose=purpose or None)


def command_question(
    command: Command,
    share: Share,
    ask: Ask,
    *,
    cwd: SharedPath | None = None,
    stdin: str | None = None,
    coverage_gap: str | None = None,
    offers_all: bool = False,
) -> Question:
    if len(command.line) + len(stdin or "") > _MAX_SHOWN_CHARACTERS:
        raise too_long_to_show()
    subject = [_shown_lines(command.line)]
    if cwd and cwd.parts:
        subject.append(f"In the subfolder: {_shown('/'.join(cwd.parts))}")
    if stdin:
        subject.append(f"With this input: {_shown_lines(stdin)}")
    if not host.FENCE:
        title = f'Run a {host.SHELL_NAME} command in the "{visible(share.name)}" folder?'
        details = [
            "There is no fence. The command has all your rights: your files, your keys and the network.",
            "Undo covers only the shared folders.",
        ]
    elif ask.reason is Reason.FENCE_OFF:
        title = f'Run outside the fence, in the "{visible(share.name)}" folder?'
        details = [
            "The fence is off: it can reach all your files, your keys and the network.",
            "Undo covers only the shared folders.",
        ]
    else:
        title = f'Run a command in the "{visible(share.name)}" folder?'
        details = _fenced_details(command, share, ask)
        if not (coverage_gap or ask.read_only or command.is_kept):
            if details[-1] == _OFFLINE:  # in one line, so that a short command fits one notification
                details[-1] = f"{_OFFLINE[:-1]}, and undo covers it."
            else:
                details.append("Undo covers its changes to the shared folders.")
    if coverage_gap:
        details.append(visible(coverage_gap))
    return Question(
        title,
        "\n".join(subject),
        tuple(details),
        # Where there is no fence, the user's own terminal would offer nothing more.
        handover=handover_line(command.line, cwd.seen if cwd else share.path, stdin) if host.FENCE else None,
        offers_all=offers_all,
        warning=ask.reason is Reason.FENCE_OFF or ask.unlocks_autorun or bool(coverage_gap),
        folder=share.path,
    )


def with_secrets(
    question: Question,
    *,
    lent: Sequence[SharedPath],
    wanted: Sequence[SharedPath],
    withheld: Sequence[SharedPath],
    may_lend: bool,
) -> Question:
    """Adds what a command's question says of secret files.

    `wanted` is what the agent asks for. `withheld` are the env files that the command would find empty.
    """
    details = [f"It can read {_names(lent, question)}, which you have lent."] if lent else []
    if wanted:
        details += [
            f"The agent asks you to lend {_names(wanted, question)} to this turn's approved commands.",
            _REDACTED,
        ]
        question = replace(question, yes="Lend and run", warning=True)
    elif withheld:
        names = _names(withheld, question)
        details.append(f"It will not have {names}, and may run on other settings.")
        if may_lend:
            label = f"Run with {names if len(names) <= _LONGEST_IN_A_BUTTON else 'env files'}"
            details.append(f'"{label}" lends it for this turn, with its values redacted in what is sent.')
            question = replace(question, lends=label)
    return replace(question, details=(*question.details, *details))


def write_question(path: SharedPath, ask: Ask, *, verb: str) -> Question:
    rule = autorun_by(path) if ask.unlocks_autorun else None
    details = (f"It can run by itself later, outside the fence: {visible(rule.reason)}.",) if rule else ()
    title = f'{verb} this in the "{visible(path.share.name)}" folder?'
    return Question(title, _shown(path.shown), details, verb, warning=bool(rule), folder=path.share.path)


def autorun_question(path: SharedPath, verb: str) -> Question:
    """For a command that waits at the file."""
    question = write_question(path, Ask(Reason.AUTORUN, unlocks_autorun=True), verb=verb)
    return replace(question, details=(*question.details, _COVERS_THE_KIND), warning=True)


def settings_question(path: SharedPath, changes: Sequence[str]) -> Question:
    if sum(map(len, changes)) > _MAX_SHOWN_CHARACTERS:
        raise Refusal(Code.NO_CONSENT, f"The change to {path.shown} is too long to show. Make it in parts.")
    return replace(
        autorun_question(path, "Change"),
        title=f'Change git\'s settings in the "{visible(path.share.name)}" folder?',
        subject="\n".join(map(_shown, (path.shown, *changes))),
    )


def checkout_question(paths: Sequence[SharedPath], *, lasts: bool) -> Question:
    details = ["They can run by themselves later, outside the fence, as git hooks and editor tasks do."]
    if lasts:
        details.append(
            "So that git can move through the project's history, a yes lets this turn's commands change "
            "any such file that is in that history. It does not cover .git/config or .git/hooks."
        )
    title = f'Let git change these in the "{visible(paths[0].share.name)}" folder?'
    subject = "\n".join(sorted(_shown(path.shown) for path in paths))
    return Question(title, subject, tuple(details), "Change", warning=True, folder=paths[0].share.path)


def overwrite_question(path: SharedPath, added: int, removed: int) -> Question:
    details = (
        "It changed after the agent read it.",
        f"Overwriting adds {count_text(added, 'line')} and removes {count_text(removed, 'line')}.",
    )
    title = f'Overwrite a file in the "{visible(path.share.name)}" folder?'
    return Question(title, _shown(path.shown), details, "Overwrite", folder=path.share.path)


def unsaved_question(path: SharedPath) -> Question:
    details = ("Your editor keeps your text, and offers to compare the two when you save.",)
    title = "Change a file that has unsaved changes in your editor?"
    return Question(title, _shown(path.shown), details, "Change", folder=path.share.path)


def open_in_office_question(path: SharedPath) -> Question:
    details = ("Close it first, or without saving afterwards: saving there would overwrite this change.",)
    title = "Change a file that is open in Office or LibreOffice?"
    return Question(title, _shown(path.shown), details, "Change", folder=path.share.path)


def room_question(usage_bytes: int, cap_bytes: int) -> Question:
    subject = f"The copies kept for undo take {size_text(usage_bytes)} of {size_text(cap_bytes)}."
    details = ("Dropping the oldest turns makes room, but they can't be undone afterwards.",)
    return Question("Drop the oldest turns?", subject, details, yes="Drop")


def hosts_question(hosts: Sequence[str]) -> Question:
    title = "Let this turn's commands reach these hosts?"
    return Question(title, " ".join(hosts), (_SENDS, *_zone_warnings(hosts)), "Allow", warning=True)


def agent_question(name: str, hosts: Sequence[str]) -> Question:
    details = (f"Its commands can reach them too, and can read its sign-in. {_SENDS}", *_zone_warnings(hosts))
    title = f"Let {visible(name)} reach these hosts, now and whenever you start it?"
    return Question(title, " ".join(hosts), details, "Allow", warning=True)


def input_question(share: Share, job: str, text: str, *, once: bool) -> Question:
    if len(text) > _MAX_SHOWN_CHARACTERS:
        raise too_long_to_show()
    details = [f"It goes to the running job: {_shown_lines(job)}"]
    if once:
        details.append("An earlier turn started it. This turn can then type on, unasked.")
    title = f'Type this into a job in the "{visible(share.name)}" folder?'
    return Question(
        title, _shown_lines(text) or "(the end of input)", tuple(details), "Type", folder=share.path
    )


def refusal_for(answer: Answer) -> Refusal:
    """What the tenant is told of an answer that is not a yes."""
    if answer is Answer.TERMINAL:
        return Refusal(
            Code.HANDED_TO_TERMINAL,
            "The user took the command to their own terminal, so it did not run here. "
            "Ask them what came of it.",
        )
    if answer is Answer.UNANSWERED:
        return Refusal(
            Code.NO_CONSENT,
            "Nobody answered the dialog, so nothing was done. Ask the user before you send it again.",
        )
    return Refusal(
        Code.SKIPPED, "The user skipped this step, so nothing was done. Go on without it, or ask them why."
    )


def nobody_to_ask() -> Refusal:
    return Refusal(
        Code.NO_CONSENT,
        "This step needs the user's consent, and there is nobody to ask: no desktop, and no terminal. "
        "The user can leave `obsigen-runtime approve` waiting in a terminal, start the Runtime in a terminal "
        "or a desktop session, add --ask-client to `stdio` so that their client asks"
        + (_OR_ALLOW if host.FENCE else "."),
    )


def too_long_to_show() -> Refusal:
    return Refusal(
        Code.TOO_LARGE,
        "The command and its input are too long for the user to read in a dialog, so nothing ran. "
        "Write them to files in the folder, and send a short command.",
    )


def handover_line(line: str, directory: str, stdin: str | None) -> str:
    """The command for the user's own shell. With no control character, pasting it runs and hides nothing."""
    if stdin:
        line = f"printf %s {_quoted(stdin)} | bash -c {_quoted(line)}"
    elif (
        not _is_plain(line) or ";" in line or "||" in line or "&" in line.replace("&&", "").replace(">&", "")
    ):
        line = f"bash -c {_quoted(line)}"  # No part of it may run if `cd` fails.
    return f"cd {_quoted(directory)} && {line}"


def _is_plain(text: str) -> bool:
    return visible(text, letters_too=True) == text


def _quoted(text: str) -> str:
    if _is_plain(text):
        return shlex.quote(text)
    return "$'" + "".join(map(_escaped, text)) + "'"


def _escaped(character: str) -> str:
    if character in "\\'":
        return "\\" + character
    if _is_plain(character):
        return character
    if character == "\n":
        return "\\n"
    raw = character.encode(errors="surrogateescape" if "\udc80" <= character <= "\udcff" else "replace")
    return "".join(f"\\x{byte:02x}" for byte in raw)


def _fenced_details(command: Command, share: Share, ask: Ask) -> list[str]:
    also = f", and can read {some_of([visible(place) for place in share.see])}" if share.see else ""
    details = [f"The command sees {'' if also else 'only '}the shared folders{also}."]
    if ask.read_only and command.risk > Risk.READ:
        details.append("It runs a program, but can't change them.")
    else:
        details.append(_CLASS_IN_WORDS[command.risk])
    if ask.unlocks_autorun:
        details.append("It may change files that later run outside the fence, such as git hooks.")
    elif command.installs_hooks and not ask.read_only:
        details.append(
            "It may change git's hooks and settings, as husky does. Those later run outside the fence."
        )
    if share.network is Network.ON:
        details.append("The network is on: it can send files out.")
    elif share.network is Network.LOCALHOST and not host.HAS_PRIVATE_LOOPBACK:
        details.append("It can reach servers on this computer.")
    elif share.network is Network.LOCALHOST and share.hosts:
        details.append(f"It can send files to {some_of(share.hosts)}.")
    else:
        details.append(_OFFLINE)
    if command.has_terminal:
        details.append("The agent can then type anything into it.")
    if command.is_kept:
        details.append("It goes on after the turn ends, for a day at most.")
    return details


def _shown(text: str) -> str:
    shown = _PILED_ACCENTS.sub(lambda marks: ascii(marks[0])[1:-1], visible(text, letters_too=True))
    return shown.replace(LINE_END, f"\\u{ord(LINE_END):04x}")


def _one_short_line(text: str) -> str:
    """With no line end, run of blanks or closing quotation mark, it can't pass for a line of ours."""
    line = _shown(_QUOTATION_MARKS.sub("'", " ".join(text.split())[: _PURPOSE_CHARACTERS + 1]))
    return line if len(line) <= _PURPOSE_CHARACTERS else f"{line[: _PURPOSE_CHARACTERS - 1]}…"


def _shown_lines(text: str) -> str:
    """Some desktops join lines, and `\\n` could be two characters of the command: so mark each end."""
    return f"{LINE_END}\n".join(map(_shown, text.split("\n")))


def _names(paths: Sequence[SharedPath], question: Question) -> str:
    names = ("/".join(path.parts) if path.share.path == question.folder else path.shown for path in paths)
    return some_of(sorted(map(_shown_lines, names)), _MOST_NAMED)


def _zone_warnings(hosts: Sequence[str]) -> list[str]:
    zones = {parse_host(host).plain_zone() for host in hosts}
    return [words for zone, words in _ZONE_WARNINGS.items() if zone in zones]
