"""Sets up one fence in bubblewrap as far as its barrier, hands it a command, and adds guards later."""

import marshal
import os
import select
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress

from obsigen.core.access.fence_policy import Access, Place
from obsigen.core.access.index import Identity, identity_of
from obsigen.core.access.launch import Launch
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Network
from obsigen.core.fence.environment import PROGRAMS, TEMPORARY_VARIABLES, fenced_environment
from obsigen.core.fence.home.git_briefing import REPORT_VARIABLE, version_for_git
from obsigen.core.fence.linux import mounter
from obsigen.core.fence.linux.bubblewrap import (
    ISOLATION,
    bubblewrap,
    explain_failure,
    memory_file,
    required_program,
    seccomp_program,
)
from obsigen.core.fence.linux.family import (
    COMMAND_FD,
    FIRST_PROCESS,
    NamespaceFamily,
    abandon,
    prepare_barrier,
    waiting_process,
)
from obsigen.core.fence.linux.mounts import (
    CACHE,
    EMPTY_DIRECTORY,
    EMPTY_FILE,
    SETTINGS,
    TEMPORARY,
    Mounts,
    Placeholders,
    identity_at,
    landed,
    plan_mounts,
)
from obsigen.core.fence.linux.network import Counters, PrivateNetwork
from obsigen.core.fence.plan import FencePlan
from obsigen.core.fence.process import Explanation, Observed, Started, Streams, unavailable
from obsigen.core.system.fs import raw_variables
from obsigen.core.system.programs import SHELL
from obsigen.core.system.spawning import Child, ParentThread

_OPTIONS_FD, _SECCOMP_FD = 6, 7
_LOADERS = ("LD_", "GCONV_PATH")
"""Such variables could load a library from the share into the first process, before the barrier."""


class WaitingFence:
    """A fence that stands at its barrier, and knows whether it is still the one that would be made now."""

    plan: FencePlan
    mounts: Mounts
    family: NamespaceFamily

    def __init__(self, launch: Launch, child: Child, streams: Streams, command: int) -> None:
        """`command` is a file that the fence reads when its barrier opens."""
        self.child, self.streams, self._command = child, streams, command
        # In this order, so that a variable which changes in between makes the fence unfit.
        self._own_variables = dict(raw_variables)
        self.variables = fenced_environment(launch, temporary=TEMPORARY, cache=CACHE, settings=SETTINGS)
        self.variables["PATH"] = f"{PROGRAMS}:{self.variables['PATH']}"
        self._held, self._on_drop = ExitStack(), ExitStack()
        self._held.callback(os.close, command)
        self._changes = select.poll()
        self._changes.register(streams.control, select.POLLIN)  # readable if the fence dies

    def follow_mounts(self, process: int | str) -> None:
        """The kernel takes a mask off when its file is deleted or replaced, and tells of it here."""
        table = os.open(f"/proc/{process}/mounts", os.O_RDONLY)
        self._held.callback(os.close, table)
        self._changes.register(table, select.POLLPRI)

    def lay_out(self, plan: FencePlan) -> Mounts:
        self._masked = [path for path in plan.masked if path.startswith(plan.launch.share.path + "/")]
        versions = list(map(version_for_git, self._masked))
        self.plan, self.mounts = plan, plan_mounts(plan)
        self._on_drop.callback(self.mounts.sources.release)
        self._grants = [(place, mask) for place, mask in self.mounts.movable if not place.rule]
        self._seen = versions, list(map(identity_at, self.mounts.directories))
        return self.mounts

    def take_charge(self, first_process: int) -> None:
        self.family = NamespaceFamily(first_process, self.streams.control)
        self._on_drop.callback(self.family.end)
        self.family.limit(self.plan.limits)

    def fits(self, plan: FencePlan) -> bool:
        """An equal plan has each guard on the same inode, where it stays until the mounts change."""
        return (
            plan == self.plan
            and raw_variables == self._own_variables
            and (list(map(version_for_git, self._masked)), list(map(identity_at, self.mounts.directories)))
            == self._seen
            and landed(self.family.first, self._grants)
            and not self._changes.poll(0)
        )

    def hand(self, plan: FencePlan) -> Started:
        launch, command = plan.launch, plan.launch.argv
        if loaders := [
            f"{name}={text}" for name, text in self.variables.items() if name.startswith(_LOADERS)
        ]:
            command = ("env", *loaders, SHELL, "-c", 'exec "$@"', "fence", *command)
        try:
            if launch.terminal and 0 in launch.terminal.streams:  # for Ctrl-C, and the window's size
                command = (required_program("setsid", "util-linux"), "--ctty", "--", *command)
            with open(self._command, "wb", closefd=False) as file:
                file.write(f"export {REPORT_VARIABLE}={TEMPORARY}/{plan.report}\n".encode())
                file.write(os.fsencode(f"set -- {shlex.join((launch.cwd, *command))}\n"))
        except BaseException:
            self.drop()
            raise
        self._held.close()
        self.mounts.sources.forget()

        counters = Counters(self.family.first)

        def explain(exit_code: int | None, printed: Observed) -> Explanation:
            return plan.explain(
                self.mounts.opened(), exit_code, printed._replace(attempts=counters.attempts())
            )

        def release() -> None:
            counters.close()
            self.mounts.sources.release()

        return Started(self.child, self.streams, self.family, self.streams.control.fileno(), explain, release)

    def drop(self) -> str:
        """Gives what bubblewrap had to say."""
        self._held.close()
        self._on_drop.close()
        return abandon(self.child, self.streams)


def start_in_bubblewrap(
    launch: Launch, make_plan: Callable[[], FencePlan], network: PrivateNetwork | None, parent: ParentThread
) -> WaitingFence | None:
    """None if something moved during set-up; a fresh plan may work then."""
    # Bubblewrap loads while the plan is made. It does nothing until it has read all its options.
    fence, options = _spawn(launch, network, parent)
    try:
        fence.follow_mounts("self")
        mounts = fence.lay_out(make_plan())
        late = {target for _, target in mounts.late}
        placeholders = Placeholders(
            place for place, _ in mounts.movable if place.rule and place.path not in late
        )
        _set_up(options, launch, mounts, fence.variables, joined=network is not None)
        if (pid := waiting_process(fence.streams)) and mount_late(pid, mounts.late):
            fence.follow_mounts(pid)
            if landed(pid, mounts.movable) and not placeholders.made():
                fence.take_charge(pid)
                return fence
    except BaseException:
        fence.drop()
        options.close()
        raise
    complaint = fence.drop()
    placeholders.remove()
    if pid is None and not mounts.disturbed() and not _names_a_place(complaint, mounts):
        raise explain_failure(complaint)
    return None


def _names_a_place(complaint: str, mounts: Mounts) -> bool:
    return CACHE in complaint or any(place.path in complaint for place, _ in mounts.movable if place.rule)


def _spawn(
    launch: Launch, network: PrivateNetwork | None, parent: ParentThread
) -> tuple[WaitingFence, socket.socket]:
    """The options go through a descriptor, so that `ps` shows no variable's value."""
    argv = [*(network.enter if network else ()), bubblewrap(), *ISOLATION, "--seccomp", str(_SECCOMP_FD)]
    argv += ["--args", str(_OPTIONS_FD), "--", SHELL, "-c", FIRST_PROCESS, "fence"]
    with ExitStack() as on_failure:
        streams = on_failure.enter_context(closing(Streams(launch)))
        prepare_barrier(streams)
        streams.theirs[_SECCOMP_FD] = memory_file(seccomp_program())
        on_failure.callback(os.close, command := memory_file(b""))
        options, far_end = socket.socketpair()
        on_failure.enter_context(options)
        streams.theirs[_OPTIONS_FD] = far_end.detach()
        descriptors = streams.theirs | {COMMAND_FD: command} | (network.descriptors if network else {})
        child = parent.start(argv, {}, descriptors)
        on_failure.pop_all()
    streams.hand_over()
    return WaitingFence(launch, child, streams, command), options


def _set_up(
    options: socket.socket, launch: Launch, mounts: Mounts, variables: dict[str, str], *, joined: bool
) -> None:
    """Sends bubblewrap its options. If the Runtime dies halfway through, the barrier never opens."""
    words = ["--chdir", "/", *mounts.arguments]
    if not joined and launch.share.network is not Network.ON:
        words.append("--unshare-net")
    own = {name: value for name, value in mounts.variables.items() if name not in launch.share.env}
    for name, value in {**variables, **own}.items():
        is_temporary = name in TEMPORARY_VARIABLES and name not in launch.share.env
        if value is not None and not name.startswith(_LOADERS):
            words += ("--setenv", name, mounts.temporary if is_temporary else value)
    with options, suppress(ConnectionError):  # it failed to start, and its complaint says why
        options.sendall(os.fsencode("\0".join(words) + "\0"))


def mount_late(pid: int, pairs: Sequence[tuple[str, str]]) -> bool:
    """Adds, at the barrier, the mounts that would take bubblewrap seconds. False if something moved."""
    if not pairs:
        return True
    done = _run_mounter(pid, ((source, target, None) for source, target in pairs))
    if done.returncode not in (0, mounter.MOVED):
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise unavailable(
            f"Its {len(pairs):,} guards could not be mounted: {complaint}. "
            "Ask the user to give --hide or --protect a whole folder in place of its files."
        )
    return not done.returncode


def guard(pid: int, places: Sequence[Place]) -> bool:
    if not (unguarded := [place for place in places if _is_unguarded(pid, place)]):
        return True
    done = _run_mounter(pid, ((_shown_at(place), place.path, place.identity) for place in unguarded))
    return not done.returncode or not any(_is_unguarded(pid, place) for place in unguarded)


def lift_hold(pid: int, path: SharedPath) -> bool:
    """Makes a held file or folder writable in a running fence. The guards inside a folder stay."""
    done = _run_mounter(pid, [("", path.seen, identity_at(path.absolute))])
    return not done.returncode and not os.statvfs(f"/proc/{pid}/root{path.seen}").f_flag & os.ST_RDONLY


def _run_mounter(
    pid: int, wanted: Iterable[tuple[str, str, Identity | None]]
) -> subprocess.CompletedProcess[bytes]:
    rows = [(os.fsencode(source), os.fsencode(target), identity) for source, target, identity in wanted]
    argv = (sys.executable, "-I", "-S", mounter.__file__, str(pid))
    return subprocess.run(
        argv, input=marshal.dumps(rows), env={}, capture_output=True, start_new_session=True
    )


def _is_unguarded(pid: int, place: Place) -> bool:
    try:
        if identity_of(os.lstat(path := f"/proc/{pid}/root{place.path}")) != place.identity:
            return False
        return place.access is Access.NONE or not os.statvfs(path).f_flag & os.ST_RDONLY
    except OSError:
        return False


def _shown_at(place: Place) -> str:
    if place.access is not Access.NONE:
        return place.path
    return EMPTY_DIRECTORY if place.is_directory else EMPTY_FILE
