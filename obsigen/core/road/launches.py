"""Makes every `ApprovedLaunch`, each by a named decision, and admits hosts, jobs and their input.

Of the secret files, only those with a secret name are ever lent to a command: no `--hide`, no credentials.
"""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from functools import cached_property
from typing import TYPE_CHECKING

from obsigen.core.access.causes import Kind
from obsigen.core.access.gate import (
    Allow,
    Ask,
    Decision,
    Reason,
    Refuse,
    approval_key,
    fits_run_all,
    judge_command,
)
from obsigen.core.access.globs import compile_globs, folded, matching
from obsigen.core.access.hosts import NO_PRIVATE_NETWORK, is_covered
from obsigen.core.access.index import Entry
from obsigen.core.access.launch import ApprovedLaunch, Launch, writable_shares
from obsigen.core.access.paths import SharedPath, is_within, locate, not_found
from obsigen.core.access.policy import load_policy
from obsigen.core.access.questions import (
    Answer,
    agent_question,
    command_question,
    hosts_question,
    input_question,
    refusal_for,
    with_secrets,
)
from obsigen.core.access.rules import SECRET_NAME, hidden_by
from obsigen.core.access.share import Asking, Network, Share
from obsigen.core.access.shell.classes import Command
from obsigen.core.access.shell.programs import Risk
from obsigen.core.access.survey import autorun_targets, linked_rules
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.home.sources import download_hosts, hosts_in, removed_folders, runs_husky
from obsigen.core.fence.process import require_fence
from obsigen.core.road.call import Call
from obsigen.core.road.commands import Running, no_such_job
from obsigen.core.road.request import KEPT_JOB_SECONDS
from obsigen.core.road.start import CommandQuestions
from obsigen.core.road.turns import Turn
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.programs import list_settings

if TYPE_CHECKING:
    from obsigen.core.system.posix.spawning import Terminal

_MAKES_A_REMOTE = re.compile(r"\bgit (?:clone|remote add) (?![^;&|\n]*(?:://|@))")
_MOST_DIRECTORIES = 8


class Lending:
    def __init__(self, call: Call, launch: Launch, secrets: Sequence[SharedPath] = ()) -> None:
        """`secrets` are what the agent asks for. Raises a refusal if one can't be lent."""
        self._turn, self._launch = call.turn, replace(launch, made=call.journal.has_made)
        self.is_allowed = load_policy().lend
        self._named = self._checked(secrets) if secrets else []
        self.wanted = [path for path in self._named if not self._is_lent(path)]

    @cached_property
    def _entries(self) -> dict[SharedPath, Entry]:
        """The secret files of the command's own share: consent in one folder lends none of another's."""
        launch = self._launch
        guards = () if launch.outside_fence else self._turn.device.fence.planner.entries(launch)[launch.share]
        paths = ((SharedPath(launch.share, tuple(entry.relative.split("/"))), entry) for entry in guards)
        return {path: entry for path, entry in paths if entry.rule is SECRET_NAME and self._is_own(path)}

    def lent(self) -> list[SharedPath]:
        """By `--lend`, or by the user's yes in this turn."""
        if not self._turn.lent and not self._launch.share.lend:
            return []
        return [path for path in self._entries if self._is_lent(path) and self._may_lend(path)]

    def env_files(self) -> list[SharedPath]:
        """Those of the command's own share that it would find empty."""
        withheld = (path for path in self._entries if _is_env_file(path.name) and not self._is_lent(path))
        return list(filter(self._has_only_a_secret_name, withheld))

    def _checked(self, wanted: Sequence[SharedPath]) -> list[SharedPath]:
        if not self.is_allowed:
            raise Refusal(
                Code.PROTECTED,
                "The administrator allows no secret to be lent. Ask the user to run the command.",
            )
        for path in wanted:
            if not self._has_only_a_secret_name(path):
                raise Refusal(
                    Code.SECRET,
                    f"{path.shown} is never lent: it is hidden, or a credential location. Go on without it.",
                )
            if not self._is_own(path):
                raise Refusal(
                    Code.INVALID, f"{path.shown} is lent only to commands of its own folder. Run it there."
                )
            if not os.path.lexists(path.absolute):
                raise not_found(path)
        return [
            path
            for path in self._entries
            if any(is_within(path.seen, each.seen) or is_within(each.seen, path.seen) for each in wanted)
            and self._may_lend(path)
        ]

    def given(self, launch: Launch) -> Launch:
        """With the lent files. A link lends what it leads to, unless that is a secret of another kind."""
        lent = self.lent()
        lifted = {
            rule for path in lent for rule in linked_rules(path.share, [self._entries[path]], launch.shares)
        }
        linked = tuple(rule for rule in launch.share.linked if rule not in lifted)
        targets = (rule.target for rule in lifted if _is_env_file(os.path.basename(rule.target)))
        paths = frozenset({*(path.seen for path in lent), *targets})
        return (
            replace(launch, lent=paths, share=launch.share.model_copy(update={"linked": linked}))
            if lent
            else launch
        )

    def needs_consent(self, command: Command, *, approved: bool) -> bool:
        """For a line that would run unasked. `--allow` covers its program, not a `cat` beside it."""
        if self.wanted or approved:
            return bool(self.wanted)
        if command.risk <= Risk.APPEND:
            return bool(self._named)
        read = (
            set() if self._launch.share.ask is Asking.OUTSIDE else set(command.paths) - set(command.targets)
        )
        patterns = [fs.normpath(fs.join(self._launch.cwd, word)) for word in read]
        return any(fnmatch(path.seen, pattern) for pattern in patterns for path in self.lent())

    def _is_own(self, path: SharedPath) -> bool:
        inside = locate(path.seen, self._launch.all_shares)
        return inside is not None and inside.share.path == self._launch.share.path

    def _is_lent(self, path: SharedPath) -> bool:
        globs = compile_globs(path.share.lend)
        return path.seen in self._turn.lent or bool(matching(globs, folded("/".join(path.parts)), True))

    def _may_lend(self, path: SharedPath) -> bool:
        return self.is_allowed and self._has_only_a_secret_name(path)

    def _has_only_a_secret_name(self, path: SharedPath) -> bool:
        """By the rules of every share that holds it. A link to it from another secret name adds nothing."""
        holders = (share for share in self._launch.all_shares if path.seen.startswith(f"{share.path}/"))
        paths = (
            SharedPath(
                share.model_copy(update={"linked": ()}), tuple(path.seen[len(share.path) + 1 :].split("/"))
            )
            for share in holders
        )
        return all(hidden_by(each) in (None, SECRET_NAME) for each in paths)


def approve_command(
    call: Call, command: Command, cwd: SharedPath, launch: Launch, secrets: Sequence[SharedPath] = ()
) -> ApprovedLaunch:
    """The agent's command, as far as the gate and the user allow it."""
    if launch.outside_fence or not launch.read_only:
        call.require_writing_tool()
    turn, stdin = call.turn, None if launch.stdin is None else launch.stdin.decode()
    command = _as_it_will_run(call, command, cwd, launch)

    def judge(share: Share) -> Decision:
        terms, outside = turn.terms(), launch.outside_fence
        share = share.with_hosts(*launch.hosts, *turn.hosts)
        return judge_command(
            command, share, terms, outside_fence=outside, cwd=cwd, stdin=stdin, shares=launch.shares
        )

    decision = judge(launch.share)
    if isinstance(decision, Refuse):
        raise decision.refusal
    launch = _admit_hosts(call, launch)
    _check_fence(turn, launch)
    read_only = launch.read_only or decision.read_only
    launch = replace(launch, read_only=read_only, unlock_autorun=decision.unlocks_autorun)
    approval = (launch.share.name, approval_key(command, cwd, stdin))
    lending = Lending(call, launch, secrets)
    if isinstance(decision, Allow) and lending.needs_consent(command, approved=approval in turn.approved):
        decision = Ask(Reason.LEND, decision.unlocks_autorun, decision.read_only)
    answer = _obtain(call, command, cwd, launch, decision, lending) if isinstance(decision, Ask) else None
    launch = replace(launch, unasked=command.risk <= Risk.APPEND, uses_git=command.reads_history)
    has_consent = answer or (secrets and approval in turn.approved)
    launch = lending.given(launch) if has_consent or not launch.unasked else launch
    if answer:
        launch = replace(launch, agreed_hooks=f"{cwd.seen}/.husky" if command.installs_hooks else None)
        if not launch.outside_fence:
            turn.approved |= {approval}
    elif approval not in turn.approved and not launch.read_only:
        launch = _read_only_in(launch, _would_have_asked(turn, launch, judge))
    if not launch.read_only:
        if not call.journal.stops_calls(launch.outside_fence):
            CommandQuestions(call, replace(launch, background=False)).ask_ahead()
        call.offer_room()
    if launch.outside_fence and fs.realpath(cwd.seen) != cwd.seen:
        raise Refusal(
            Code.CHANGED_OUTSIDE,
            f"{cwd.shown} became a link while the user was asked, so nothing ran. Look at it again.",
        )
    seconds_left = KEPT_JOB_SECONDS if launch.keep else max(turn.contract.deadline - time.time(), 1)
    usual = seconds_left if launch.background else turn.contract.limits.command_seconds
    return ApprovedLaunch(**vars(replace(launch, timeout_s=min(launch.timeout_s or usual, seconds_left))))


def _as_it_will_run(call: Call, command: Command, cwd: SharedPath, launch: Launch) -> Command:
    """With what its line alone does not tell."""
    command = _by_its_remotes(command, cwd)
    if command.network_is_enough and not command.sources:
        command = replace(command, sources=download_hosts(command, cwd, launch.shares))
    if command.changes_settings and not call.journal.stops_calls(launch.outside_fence):
        command = replace(command, changes_autorun=True)  # only the watcher can tell which ones change
    # A folder above a held file can't be unpinned while the command runs, which would stop it halfway.
    folders = list(removed_folders(command, cwd))
    if folders and any(is_within(path, folder) for path in _held(call, launch) for folder in folders):
        command = replace(command, changes_autorun=True)
    return replace(command, installs_hooks=runs_husky(command, cwd, launch.shares))


def _held(call: Call, launch: Launch) -> Iterator[str]:
    """The autorun files: those that are so by name, and the scripts that these run."""
    guards = call.turn.device.fence.planner.entries(replace(launch, made=call.journal.has_made))
    for share, entries in guards.items():
        yield from (f"{share.root}/{entry.relative}" for entry in entries if entry.rule.kind is Kind.AUTORUN)
        for target, _ in autorun_targets(share, entries, launch.all_shares):
            if (path := locate(target, launch.all_shares)) and os.path.lexists(path.absolute):
                yield path.absolute


def _would_have_asked(turn: Turn, launch: Launch, judge: Callable[[Share], Decision]) -> list[Share]:
    """The other folders, in which a command that was not asked about may therefore not write."""
    strict = [share for share in launch.shares if not isinstance(judge(share), Allow)]
    if launch.share.path in turn.run_all and not launch.unasked:
        # Run all grants what Run does, which is every folder: a linked worktree commits in another.
        return [share for share in strict if share.ask is Asking.ALWAYS]
    return strict


def approve_browser(call: Call, command: Command, launch: Launch) -> tuple[Command, ApprovedLaunch]:
    """Our own read-only browser. It counts as a read unless a page's script could reach another computer."""
    share = launch.share
    if not share.allows("run_command"):
        raise Refusal(
            Code.PROTECTED, f'A browser is a command, and "{share.name}" allows none. Use read_file.'
        )
    has_hosts = share.network is Network.LOCALHOST and (share.hosts or call.turn.hosts)
    if share.network is not Network.ON and not has_hosts:
        command = replace(command, risk=Risk.READ)
    return command, approve_command(call, command, SharedPath(share, ()), launch)


def serving_share(call: Call) -> Share | None:
    """The share in whose network to look for a server that the turn started."""
    serving = call.turn.commands.folders_with_jobs()  # shares with other hosts have another network
    networked = (share for share in call.working_shares() if share.network is not Network.OFF)
    return min(
        (share for share in networked if share.allows(call.tool)),
        key=lambda share: (not share.allows("run_command"), share.path not in serving, share.network.reach),
        default=None,
    )


def admit_folder(call: Call, folder: Share) -> Share:
    """The share that the user chose for their own command, as the administrator's policy leaves it."""
    for share in call.working_shares():
        if share.path == folder.path:
            return share
    raise Refusal(Code.OUTSIDE_SHARES, "Your administrator does not allow this share. See `status`.")


def approve_verification(call: Call, share: Share, argv: tuple[str, ...]) -> ApprovedLaunch:
    """The user chose `--verify`. It runs the agent's code unasked, so it writes in its own folder alone."""
    call.require_writing_tool()
    require_fence("--verify")
    terms = call.turn.contract
    launch = Launch(
        argv, share, call.working_shares(), share.path, terms.plan, timeout_s=terms.limits.command_seconds
    )
    return ApprovedLaunch(**vars(_read_only_in(Lending(call, launch).given(launch), list(launch.shares))))


def approve_exec(call: Call, share: Share, argv: tuple[str, ...], cwd: str) -> ApprovedLaunch:
    """The user typed it, so nothing is asked."""
    call.require_writing_tool()
    call.require_tool(share)
    call.turn.device.fence.check()
    seconds = 60 * call.turn.contract.limits.turn_minutes
    launch = Launch(
        argv,
        share,
        call.working_shares(),
        cwd,
        share.read_only,
        timeout_s=seconds,
        attached=True,
        uses_git="git" in " ".join(argv),
    )
    return ApprovedLaunch(**vars(Lending(call, launch).given(launch)))


def approve_agent(call: Call, launch: Launch, name: str, agreed: Sequence[str]) -> ApprovedLaunch:
    """The user typed it, so only the hosts that they have not yet `agreed` to for this agent are asked."""
    call.require_writing_tool()
    call.require_tool(launch.share)
    if (rules := load_policy().rules) and rules.ask is not Asking.OUTSIDE:
        reason = f"nothing can be asked before its commands, and your administrator wants --ask {rules.ask}"
        raise Refusal(Code.PROTECTED, f"{name} can't run in the fence: {reason}. Connect it through `stdio`.")
    new = [host for host in _new_hosts(launch.hosts, launch.share) if not is_covered(host, agreed)]
    call.turn.device.fence.check()
    if new:
        call.require_consent(agent_question(name, new), "host")
    return ApprovedLaunch(
        **vars(replace(launch, attached=True, read_only=launch.share.read_only, uses_git=True))
    )


def approve_proof(launch: Launch) -> ApprovedLaunch:
    """A line of our own that `doctor` runs in a made-up home. No request leads here."""
    return ApprovedLaunch(**vars(launch))


def admit_job(call: Call, name: str) -> Running:
    """Another turn's job is reached only by a turn that has all of its folders."""
    running = call.turn.commands.job(name)
    if running.commands is not call.turn.commands and not running.launch.lies_within(call.turn.shares):
        raise no_such_job()
    return running


def admit_input(call: Call, running: Running, text: str) -> "Terminal":
    """Consent to a job with a terminal covers its input, in the turn where it was given."""
    call.require_writing_tool()
    require_fence("Typing into a job")
    turn, launch = call.turn, running.launch
    if launch.terminal is None:
        raise Refusal(Code.INVALID, "That job has no terminal to type in. Start it again with tty: true.")
    if turn.contract.plan and not launch.read_only:
        raise Refusal(Code.READ_ONLY, "Can't type into that job: this is a Plan turn, which changes nothing.")
    share, approval = launch.share, (launch.share.name, running.job)
    is_new = (
        share.ask is Asking.RISKY and running.commands is not turn.commands and approval not in turn.approved
    )
    if is_new or share.ask is Asking.ALWAYS:
        call.require_consent(input_question(share, launch.argv[-1], text, once=is_new), "input")
        turn.approved |= {approval}
    return launch.terminal


def _obtain(
    call: Call, command: Command, cwd: SharedPath, launch: Launch, ask: Ask, lending: Lending
) -> Answer | None:
    """The user's yes, or None if their "Run all in this turn" covers the command."""
    turn, stdin = call.turn, None if launch.stdin is None else launch.stdin.decode()
    gap = call.journal.coverage_gap(writable_shares(launch), launch.outside_fence)
    fits = fits_run_all(ask, command, cwd, launch.shares, undoable=not gap) and load_policy().run_all
    fits &= not lending.wanted
    offers_env = command.risk is Risk.EXECUTE and launch.share.path not in turn.env_chosen
    withheld = lending.env_files() if offers_env else []

    def covered() -> bool:
        return fits and launch.share.path in turn.run_all

    if covered():
        return None
    question = command_question(
        command,
        launch.share.with_hosts(*launch.hosts),
        ask,
        cwd=cwd,
        stdin=stdin,
        coverage_gap=gap,
        offers_all=fits,
    )
    question = with_secrets(
        question, lent=lending.lent(), wanted=lending.wanted, withheld=withheld, may_lend=lending.is_allowed
    )
    answer = call.ask(question, Reason.LEND if lending.wanted else ask.reason, covered)
    if answer is Answer.RUN_ALL and fits:
        turn.run_all |= {launch.share.path}
    elif answer not in (Answer.RUN, None) and not (answer is Answer.RUN_LEND and question.lends):
        raise refusal_for(answer)
    turn.lent |= {path.seen for path in (withheld if answer is Answer.RUN_LEND else lending.wanted)}
    if withheld:
        turn.env_chosen |= {launch.share.path}
    return answer


def _admit_hosts(call: Call, launch: Launch) -> Launch:
    """With all of the turn's hosts, once the user has agreed to those that the launch adds."""
    turn = call.turn
    if not launch.outside_fence and (new := _new_hosts(launch.hosts, launch.share, *turn.hosts)):
        turn.device.fence.check()
        call.require_consent(hosts_question(new), "host")
        turn.hosts |= set(new)
    return replace(launch, hosts=tuple(sorted(turn.hosts)))


def _new_hosts(wanted: tuple[str, ...], share: Share, *agreed: str) -> list[str]:
    """Those that need the user's consent. Raises a refusal if even that would not do."""
    new = [name for name in dict.fromkeys(wanted) if not is_covered(name, (*share.hosts, *agreed))]
    if not wanted or share.network is Network.ON:
        return []
    if share.network is Network.OFF:
        reason = f'"{share.name}" is shared with --network off. The user can change that.'
    elif not host.HAS_PRIVATE_LOOPBACK:
        reason = NO_PRIVATE_NETWORK
    elif refused := [name for name in new if not load_policy().may_grant(name)]:
        reason = f"the administrator does not allow {', '.join(refused)}. The user can ask them to."
    else:
        return new
    raise Refusal(Code.PROTECTED, f"No host was granted, and nothing ran: {reason}")


def _read_only_in(launch: Launch, strict: list[Share]) -> Launch:
    """With those shares read-only, but for the command's own."""
    shares = (
        share.model_copy(update={"read_only": True})
        if share in strict and share.path != launch.share.path
        else share
        for share in launch.shares
    )
    return replace(launch, shares=tuple(shares))


def _check_fence(turn: Turn, launch: Launch) -> None:
    if launch.outside_fence:
        _check_may_leave(launch.share)
    if host.FENCE or not launch.outside_fence:
        turn.device.fence.check()


def _check_may_leave(share: Share) -> None:
    if not load_policy().outside_fence:
        reason = "the administrator allows no command outside the fence"
    elif share.isolated:
        reason = f'"{share.name}" is isolated, and outside the fence it would change the real folder'
    else:
        return
    raise Refusal(Code.PROTECTED, f"The command can't run: {reason}. Ask the user to run it.")


def _by_its_remotes(command: Command, cwd: SharedPath) -> Command:
    """`git pull` needs no network where a remote is a folder, and `git push` no SSH key over HTTPS."""
    if command.needs_outside not in ("git fetch", "git pull", "git push"):
        return command
    urls = []
    for path in ("", *command.paths[:_MOST_DIRECTORIES]):
        config = fs.realpath(fs.join(cwd.absolute, path, ".git/config"))
        with suppress(OSError, subprocess.TimeoutExpired):
            if is_within(config, cwd.share.root) and os.path.isfile(config):
                settings = list_settings("/", "--file", config)
                urls += [value for key, value in settings if re.fullmatch(r"remote\..*url", key)]
    if any(url.startswith(("/", ".", "file://")) for url in urls) or _MAKES_A_REMOTE.search(command.line):
        return replace(command, needs_outside=None)
    over_http = any(re.search(r"\bhttps?://", text) for text in (*urls, command.line))
    sources = tuple(dict.fromkeys(hosts_in(" ".join((command.line, *urls)))))
    return replace(command, network_is_enough=command.network_is_enough or over_http, sources=sources)


def _is_env_file(name: str) -> bool:
    return any(fnmatch(folded(name), glob) for glob in load_profile("names")["secret"]["env_files"])
