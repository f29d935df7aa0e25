"""Stop all of the agent's work at once.

Every request is refused until you resume, and open questions go away.
Running commands get a moment to clear up, and are gone within two seconds.
A pause lasts over restarts, and no tenant can lift it.

Examples:
  obsigen-runtime pause
"""

from contextlib import suppress

from obsigen.core.base.errors import Problem
from obsigen.core.state.control import ring_runtimes, save_pause


def run(arguments: object = None) -> None:
    saved = save_pause()  # before the log: the one action that must happen even if it can't be recorded
    heard = ring_runtimes(pause=not saved)
    if not (saved or heard):
        raise Problem(
            "Not paused: the Runtime's own folder can't be written. No Runtime is running now. "
            "Free some space or repair the disk, then pause again."
        )

    # Imported only now that the Runtimes have stopped.
    from obsigen.app.service.housekeeping import prune
    from obsigen.core.audit.chain import record_pause

    note = " The log can't be written, so it does not show this pause."
    with suppress(Problem, OSError):
        record_pause(True)
        note = ""
        prune(only_with_log=True)
    if deaf := [name.partition("-")[0] for name in heard if not heard[name]]:
        raise Problem(
            f"The Runtime with process id {', '.join(deaf)} has not answered, so its commands may still run. "
            "It pauses when it wakes. If it is suspended, continue it or end it."
        )
    if saved:
        print(f"Paused. The agent can do nothing here until `obsigen-runtime resume`.{note}", flush=True)
    else:
        print(
            "Paused what is running now. The disk can't be written, so `status` does not show the pause "
            f"and a restart would end it. It is saved as soon as it can be.{note}",
            flush=True,
        )
