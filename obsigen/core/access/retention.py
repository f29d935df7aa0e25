"""How long the log and the undo copies are kept."""

from obsigen.core.system.storage import DAY_SECONDS, MOST_DAYS, USUAL_DAYS


def kept_days() -> int:
    """A policy that can't be read may have asked for longer, so nothing expires meanwhile."""
    from obsigen.core.access.policy import load_policy  # too slow to load for every `pause`

    policy = load_policy()
    if policy.rules is None:
        return MOST_DAYS if policy.fault else USUAL_DAYS
    return policy.rules.retention_days


def kept_seconds() -> int:
    return kept_days() * DAY_SECONDS


def kept_text() -> str:
    """Fits after "in the last"."""
    days = kept_days()
    return {1: "day", 7: "seven days"}.get(days, f"{days} days")
