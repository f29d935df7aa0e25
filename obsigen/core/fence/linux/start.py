"""Starts one command in bubblewrap."""

import os
from contextlib import ExitStack

from obsigen.core.fence.environment import fenced_environment
from obsigen.core.fence.linux.bubblewrap import ISOLATION, bubblewrap, explain_failure, memory_file
from obsigen.core.fence.linux.family import NamespaceFamily
from obsigen.core.fence.linux.gate import FIRST_PROCESS, abandon, prepare_gate, waiting_process
from obsigen.core.fence.linux.mounts import CACHE, GIT, Mounts, plan_mounts
from obsigen.core.fence.linux.network import PrivateNetwork
from obsigen.core.fence.linux.placeholders import Placeholders
from obsigen.core.fence.linux.seccomp import seccomp_program
from obsigen.core.fence.plan import Plan
from obsigen.core.fence.process import Started
from obsigen.core.fence.programs import SHELL
from obsigen.core.fence.spawning import Child, ParentThread
from obsigen.core.fence.streams import Streams
from obsigen.core.folders.share import Network

_OPTIONS_FD, _SECCOMP_FD = 6, 7
_LOADERS = ("LD_", "GCONV_PATH")


def start_in_bubblewrap(plan: Plan, network: PrivateNetwork | None, parent: ParentThread) -> Started | None:
    """A fence that waits at its gate. None if something moved during set-up; a fresh plan may work then."""
    mounts = plan_mounts(plan)
    placeholders = Placeholders(place for place, mask in mounts.movable if mask and place.rule)
    streams = Streams(plan.launch)
    try:
        child = _spawn(plan, mounts, network, parent, streams)
    except BaseException:
        streams.close()
        raise
    family = None
    try:
        if (pid := waiting_process(streams)) and mounts.landed(pid) and not placeholders.made():
            family = NamespaceFamily(pid, streams.control)
            family.limit(plan.limits)
    except BaseException:
        if family:
            family.end()
        abandon(child, streams)
        raise
    if family:
        return Started(child, streams, family, plan.explain)
    complaint = abandon(child, streams)
    placeholders.remove()
    if pid is None and not mounts.disturbed() and not _names_a_place(complaint, mounts):
        raise explain_failure(complaint)
    return None


def _names_a_place(complaint: str, mounts: Mounts) -> bool:
    return CACHE in complaint or any(place.path in complaint for place, _ in mounts.movable if place.rule)


def _spawn(
    plan: Plan, mounts: Mounts, network: PrivateNetwork | None, parent: ParentThread, streams: Streams
) -> Child:
    launch = plan.launch
    options = [*ISOLATION, "--seccomp", str(_SECCOMP_FD), "--chdir", launch.cwd, *mounts.arguments]
    if network is None and launch.share.network is not Network.ON:
        options.append("--unshare-net")
    variables = fenced_environment(launch, temporary=mounts.temporary, cache=CACHE, git=GIT)
    # These could load a library from the share into the first process, which runs before the gate.
    loaders = [f"{name}={variables.pop(name)}" for name in list(variables) if name.startswith(_LOADERS)]
    command = ("env", *loaders, SHELL, "-c", 'exec "$@"', "fence", *launch.argv) if loaders else launch.argv
    options += (word for variable in variables.items() for word in ("--setenv", *variable))
    # The options go through a descriptor, so that `ps` shows no variable's value.
    argv = (bubblewrap(), "--args", str(_OPTIONS_FD), "--", SHELL, "-c", FIRST_PROCESS, "fence", *command)
    descriptors = streams.theirs | (network.descriptors if network else {})
    prepare_gate(streams)
    with ExitStack() as stack:
        for number, content in (
            (_OPTIONS_FD, os.fsencode("\0".join(options) + "\0")),
            (_SECCOMP_FD, seccomp_program()),
        ):
            descriptors[number] = memory_file(content)
            stack.callback(os.close, descriptors[number])
        child = parent.start((*network.enter, *argv) if network else argv, {}, descriptors)
    streams.hand_over()
    return child
