"""Splits a git command line, and tells whether it changes the repository's settings."""

from collections.abc import Sequence

from .repository import Repository

_VALUED_BEFORE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")
_STRATEGY = "-s -X --strategy --strategy-option"
# The options that take the next word.
_VALUED = {
    "add": "--chmod",
    "am": "--directory --exclude --include --patch-format --whitespace",
    "apply": "-p --directory --exclude --include --whitespace",
    "archive": "-o --output --format --prefix --remote --add-file",
    "checkout": "-b -B --orphan --conflict",
    "checkout-index": "--prefix",
    "cherry-pick": "-m --mainline -X --strategy --strategy-option --cleanup",
    "commit": "-m -F -C -c -t --message --file --author --date --fixup --squash --trailer --cleanup",
    "merge": f"-m -F --message --file --into-name {_STRATEGY}",
    "pull": f"--depth -j {_STRATEGY}",
    "rebase": f"--onto -x --exec {_STRATEGY}",
    "restore": "-s --source --conflict",
    "revert": "-m --mainline -X --strategy --strategy-option --cleanup",
    "stash": "-m --message",
    "worktree": "-b -B --reason",
    "switch": "-c -C --create --force-create --orphan --conflict",
}
# The options, and the first operands, with which a command writes the repository's settings.
_BY_OPTION = {
    "branch": "-m -M --move -c -C --copy -u --set-upstream-to --unset-upstream -t --track --edit-description",
    "checkout": "-t --track",
    "fetch": "--set-upstream --filter",
    "pull": "--set-upstream",
    "push": "-u --set-upstream",
    "switch": "-t --track",
    "worktree": "--track",
}
_BY_ACTION = {
    "crypt": "init unlock lock",
    "lfs": "install uninstall",
    "maintenance": "register start unregister",
    "remote": "add remove rm rename set-url set-branches",
    "sparse-checkout": "init set disable",
    "submodule": "add init update deinit sync set-url absorbgitdirs",
}


def split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """git's own options, and the subcommand with its words."""
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in _VALUED_BEFORE else 1
    return list(arguments[:at]), list(arguments[at:])


class Words:
    def __init__(self, command: str, *words: str) -> None:
        self.command, self.all = command, words
        self.options: dict[str, str] = {}
        self.operands: list[str] = []
        self.paths: list[str] = []
        """Those after `--`."""
        valued, rest = (*_VALUED.get(command, "").split(), "--pathspec-from-file"), iter(words)
        for word in rest:
            if word == "--":
                self.paths += rest
            elif word.startswith("--"):
                name, sign, value = word.partition("=")
                self.options[name] = next(rest, "") if name in valued and not sign else value
            elif word.startswith("-") and word != "-":
                for at, letter in enumerate(word[1:], start=2):
                    takes_value = f"-{letter}" in valued
                    self.options[f"-{letter}"] = (word[at:] or next(rest, "")) if takes_value else ""
                    if takes_value:
                        break
            else:
                self.operands.append(word)

    def has(self, options: str) -> bool:
        return not self.options.keys().isdisjoint(options.split())

    def value(self, options: str) -> str:
        return next((self.options[name] for name in options.split() if name in self.options), "")

    @property
    def action(self) -> str:
        return self.operands[0] if self.operands else ""


def changes_settings(repository: Repository, words: Words) -> bool:
    if (
        words.has(_BY_OPTION.get(words.command, ""))
        or words.action in _BY_ACTION.get(words.command, "").split()
    ):
        return True
    if not deletes_branches(words):
        return False
    keys = repository.text("config", "--local", "--name-only", "--list").split("\n")
    return any(key.rpartition(".")[0] == f"branch.{name}" for name in words.operands for key in keys)


def deletes_branches(words: Words) -> bool:
    """git then rewrites the settings, even if they say nothing of those branches."""
    return words.command == "branch" and words.has("-d -D --delete")
