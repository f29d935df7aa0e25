"""Which files a git command may write, remove or record. In doubt it names too many."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable

from .repository import Repository
from .words import Words

Names = set[str]


class Reach:
    def __init__(self, repository: Repository, words: Words, edited: Names) -> None:
        self.repository, self.words = repository, words
        self.edited = edited
        """The masked files that the user has changed."""
        self.stdin: bytes | None = None
        """What the command was given, once that has been read."""

    def written(self) -> Names:
        """Each git command that writes in the work tree has a method of its name below."""
        finder: Callable[[], Names] = getattr(self, "_" + self.words.command.replace("-", "_"), set)
        return finder()

    def recorded(self) -> Names:
        """What `add` and `commit` would take from the work tree."""
        words, paths = self.words, self._pathspec(self.words.operands)
        if words.command == "commit" and (paths or words.has("-a --all")):
            return self._edited_in(paths)
        if words.command not in ("add", "stage") or words.has("-n --dry-run"):
            return set()
        if not paths and words.has("-A --all -u --update -p --patch"):
            paths = [":/"]
        unignored = [] if words.has("-f --force") else ["--exclude-standard"]
        adds_new = paths and not words.has("-u --update -p --patch")
        new = self.repository.names("ls-files", "-o", *unignored, "--", *paths) if adds_new else set()
        return new | self._edited_in(paths) if paths else set()

    def copied(self) -> Names:
        """What it would check out under another path."""
        words, repository = self.words, self.repository
        if not repository.guards_under(".", "masked"):
            return set()
        if words.command == "checkout-index" and words.has("--prefix --temp"):
            return repository.names("ls-files", "--", *words.operands + words.paths or [":/"])
        if words.command != "worktree" or words.action != "add" or len(words.operands) < 2:
            return set()
        # With no commit, git takes the branch that is named as the folder, if there is one.
        start = [*words.operands[2:], os.path.basename(words.operands[1].rstrip("/")), "HEAD"]
        commits = filter(None, map(self._branch_named, start[: 1 if words.operands[2:] else 2]))
        listings = (repository.text("ls-tree", "-rz", "--name-only", "--full-tree", each) for each in commits)
        return {name for listing in listings for name in listing.split("\0") if name}

    def untracked(self, paths: Iterable[str], *, ignored: bool = False) -> Names:
        """By the user's own ignore rules, which leave masked files in."""
        options = ["-o"] if ignored else ["-o", "--exclude-standard"]
        return self.repository.names("ls-files", *options, "--", *paths, **self.repository.fence["plain"])

    def _pathspec(self, operands: list[str]) -> list[str]:
        return [":/"] if self.words.has("--pathspec-from-file") else operands + self.words.paths

    def _edited_in(self, paths: list[str]) -> Names:
        return self.edited and self.edited & self.repository.names("ls-files", "--", *paths or [":/"])

    def _differing(self, source: str, paths: list[str]) -> Names:
        """Between the work tree and a commit, or with none, the index."""
        return self.repository.names("diff", *filter(None, [source]), "--", *paths) | self._edited_in(paths)

    def _between(self, old: str, new: str) -> Names:
        if not self.repository.commit(old):
            return self.repository.names("log", "--format=", "-m", new, "--")  # no commit yet
        return self.repository.names("diff", old, new, "--")

    def _changed_by(self, *commits: str) -> Names:
        names = (
            self.repository.names("log", "--format=", "-m", "--no-walk", *commits, "--") if commits else ()
        )
        return {name.lstrip("\n") for name in names}

    def _still_to_pick(self, todo: str) -> Names:
        return self._changed_by(
            *re.findall(r"(?m)^\w+ (?:-[Cc] )?([0-9a-f]{7,})\b", self.repository.state(todo))
        )

    def _branch_named(self, name: str) -> str:
        """As `switch` guesses it."""
        remote = ("for-each-ref", "--count=1", "--format=%(objectname)", f"refs/remotes/*/{name}")
        return self.repository.commit(name) or self.repository.text(*remote).strip()

    def _switch(self) -> Names:
        words = self.words
        if words.command == "switch" and words.has("--orphan"):
            return self.repository.names("ls-files", ":/")
        target = self._branch_named(words.action or "HEAD")
        if target and words.has("-f --force --discard-changes -m --merge"):
            return self._differing(target, [])
        return self._between("HEAD", target) if target else set()

    def _checkout(self) -> Names:
        words = self.words
        source = words.action and self._branch_named(words.action)
        paths = self._pathspec(words.operands[1:] if source else words.operands)
        return self._differing(source, paths) if paths or words.has("-p --patch") else self._switch()

    def _restore(self) -> Names:
        words = self.words
        if words.has("-S --staged") and not words.has("-W --worktree"):
            return set()
        source = words.value("-s --source") or ("HEAD" if words.has("-S --staged") else "")
        return self._differing(source, self._pathspec(words.operands))

    def _reset(self) -> Names:
        target = self.words.action or "HEAD"
        if self.words.has("--keep"):
            return self._between("HEAD", target)
        return self._differing(target, []) if self.words.has("--hard --merge") else set()

    def _read_tree(self) -> Names:
        trees = self.words.operands if self.words.has("-u") else ()
        return {name for tree in trees for name in self._differing(tree, [])}

    def _checkout_index(self) -> Names:
        overwrites = self.words.has("-f --force") and not self.words.has("--prefix --temp")
        return self._differing("", self._pathspec(self.words.operands)) if overwrites else set()

    def _stash(self) -> Names:
        words, (action, *rest) = self.words, self.words.operands or ["push"]
        if action in ("pop", "apply", "branch"):
            name = next(iter(rest[1:] if action == "branch" else rest), "0")
            stash = f"stash@{{{name}}}" if name.isdigit() else name
            names = self.repository.names("diff", f"{stash}^1", stash, "--") | self._changed_by(f"{stash}^3")
            return names | (self._between("HEAD", f"{stash}^1") if action == "branch" else set())
        if action not in ("push", "save", "create"):
            return set()
        paths = self._pathspec(rest if action == "push" else [])
        names = self._differing("HEAD", paths)
        if words.has("-u --include-untracked -a --all"):
            names |= self.untracked(paths or [":/"], ignored=words.has("-a --all"))
        return names

    def _stashed_first(self, setting: str) -> Names:
        stashes = self.words.has("--autostash") or self.repository.setting(setting, "--bool") == "true"
        return self._differing("HEAD", []) if stashes else set()

    def _merging(self, commits: Iterable[str]) -> Names:
        names = self._stashed_first("merge.autostash")
        for commit in filter(None, map(self.repository.commit, commits)):
            base = self.repository.text("merge-base", "HEAD", commit).strip()
            names |= self._between("HEAD", commit) & self._between(base, commit)
        return names

    def _merge(self) -> Names:
        if self.words.has("--abort"):
            return self.repository.names("diff", "--cached")
        return (
            set() if self.words.has("--continue --quit") else self._merging(self.words.operands or ["@{u}"])
        )

    def _rebasing(self, upstream: str, onto: str, branch: str) -> Names:
        names = self.edited | self._stashed_first("rebase.autostash") | self._between("HEAD", branch)
        base, onto = self.repository.commit(upstream), self.repository.commit(onto)
        is_on_it = base == onto == self.repository.text("merge-base", onto, branch).strip()
        if is_on_it and not self.words.has(
            "-i --interactive -f --force-rebase --no-ff -x --exec --signoff --root"
        ):
            return names
        picked = self._changed_by("--do-walk", branch, *([f"^{base}"] if base else []))
        return names | picked | (self._between(branch, onto) if onto else set())

    def _rebase(self) -> Names:
        words, state = self.words, self.repository.state
        if words.has("--abort"):
            start = state("rebase-merge/orig-head") or state("rebase-apply/orig-head")
            return self._differing(start, []) if start else set()
        if words.has("--continue --skip"):
            skipped = self._differing("HEAD", []) if words.has("--skip") else set()
            return skipped | self._still_to_pick("rebase-merge/git-rebase-todo")
        upstream, branch, *_ = ([""] if words.has("--root") else []) + (words.operands or ["@{u}"]) + ["HEAD"]
        branch = "HEAD" if branch == "@{u}" else branch
        if words.has("--quit --edit-todo --show-current-patch") or (
            upstream and not self.repository.commit(upstream)
        ):
            return set()
        return self._rebasing(upstream, words.value("--onto") or upstream, branch)

    def _pull(self) -> Names:
        """What it would bring in is known only once that is fetched."""
        words, repository = self.words, self.repository
        depth = [f"--depth={words.value('--depth')}"] if words.has("--depth") else []
        if failed := subprocess.call([*repository.git, "fetch", *depth, *words.operands]):
            raise SystemExit(min(failed, 1))
        heads = re.findall(r"(?m)^([0-9a-f]+)\t\t", repository.state("FETCH_HEAD"))
        branch = repository.text("branch", "--show-current").strip()
        usual = repository.setting(f"branch.{branch}.rebase") or repository.setting("pull.rebase")
        rebases = words.has("-r --rebase") or (usual not in ("", "false") and not words.has("--no-rebase"))
        return self._rebasing(heads[0], heads[0], "HEAD") if heads and rebases else self._merging(heads)

    def _cherry_pick(self) -> Names:
        words = self.words
        if words.has("--abort"):
            start = self.repository.state("sequencer/head") or "HEAD"
            return self.repository.names("diff", "--cached", start, "--")
        if words.has("--continue --skip"):
            return self._still_to_pick("sequencer/todo")
        return self._changed_by(*("@{-1}" if name == "-" else name for name in words.operands))

    _revert = _cherry_pick

    def _apply(self) -> Names:
        words = self.words
        if words.has("--abort"):
            return self._between("HEAD", "ORIG_HEAD")
        if words.has("--cached --check --stat --numstat --summary --continue --skip --quit --resolved"):
            return set()
        files = words.operands + words.paths
        self.stdin = sys.stdin.buffer.read() if not files or "-" in files else None
        shape = [
            f"{name}{sign}{words.value(name)}"
            for name, sign in (("-p", ""), ("--directory", "="))
            if words.value(name)
        ]
        listings = (
            self.repository.text("apply", "--numstat", "-z", *way, *shape, *files, feed=self.stdin or b"")
            for way in ((), ("-R",))  # backwards, it gives a renamed file's old name
        )
        return {row.split("\t", 2)[-1] for listing in listings for row in listing.split("\0") if row}

    _am = _apply

    def _bisect(self) -> Names:
        action, *named = self.words.operands or [""]
        if action == "reset":
            return self._between(
                "HEAD", named[0] if named else self.repository.state("BISECT_START") or "HEAD"
            )
        marks = self.repository.text("for-each-ref", "--format=%(objectname)", "refs/bisect").split()
        ends = {*marks, *filter(None, map(self.repository.commit, [*named, "HEAD"]))}
        base = self.repository.text("merge-base", "--octopus", *ends).strip()
        moves = base and action not in ("log", "terms", "view", "visualize")
        return self._changed_by("--do-walk", *ends, f"^{base}") if moves else set()

    def _rm(self) -> Names:
        paths = self._pathspec(self.words.operands)
        keeps = self.words.has("--cached -n --dry-run") or not paths
        return set() if keeps else self._with_inner(self.repository.names("ls-files", "--", *paths))

    def _mv(self) -> Names:
        """A folder takes its masks along, but is pinned by a file that is held."""
        names = {self.repository.prefix + name for name in self.words.operands + self.words.paths}
        *sources, _ = [*self.words.operands, *self.words.paths] or [""]
        pinned = {
            held
            for name in sources
            for held in self.repository.guards_under(self.repository.prefix + name, "held")
        }
        return set() if self.words.has("-n --dry-run") else names | pinned

    def _clean(self) -> Names:
        if self.words.has("-n --dry-run"):
            return set()
        words = [word for word in self.words.all if word not in ("-q", "--quiet", "-i", "--interactive")]
        loud = [re.sub("[qi]", "", word) if re.fullmatch("-[dfiqxX]+", word) else word for word in words]
        listing = self.repository.text(
            "-c", "core.quotePath=false", "clean", "-n", *loud, **self.repository.fence["plain"]
        )
        names = re.findall(r'(?m)^Would remove "?(.*?)"?$', listing)
        return self._with_inner(self.repository.prefix + name for name in names)

    def _worktree(self) -> Names:
        action, *rest = self.words.operands or [""]
        if action == "prune" and not self.words.has("-n --dry-run"):
            stale = re.findall(
                r"Removing (worktrees/[^:]+):",
                os.fsdecode(self.repository.run("worktree", "prune", "-n").stderr),
            )
            return self._with_inner(f"{self.repository.directory}/{name}" for name in stale)
        if action not in ("remove", "move") or not rest:
            return set()
        trees = re.findall(r"(?m)^worktree (.*)", self.repository.text("worktree", "list", "--porcelain"))
        named = os.path.normpath(os.path.join(self.repository.top, self.repository.prefix, rest[0]))
        return self._with_inner(tree for tree in trees[1:] if tree == named or tree.endswith(f"/{rest[0]}"))

    def _sparse_checkout(self) -> Names:
        """What it would take out or bring in, by the folders that it is given."""
        action, *folders = self.words.operands or [""]
        kept = tuple(f"{self.repository.prefix}{folder.strip('/')}/" for folder in folders)
        rows = self.repository.text("ls-files", "-z", "--full-name", "--", ":/").split("\0")
        present = {name: os.path.lexists(f"{self.repository.top}/{name}") for name in filter(None, rows)}
        wanted = {name for name in present if action == "disable" or name.startswith(kept) or "/" not in name}
        added = {name for name in wanted if not present[name]}
        shrinks = action in ("set", "init")
        return added | {name for name in present if shrinks and present[name] and name not in wanted}

    def _submodule(self) -> Names:
        action, *paths = self.words.operands or [""]
        if action not in ("update", "deinit"):
            return set()
        names: Names = set()
        rows = self.repository.text("ls-files", "-z", "--full-name", "--stage", "--", *paths or [":/"])
        for commit, path in re.findall(r"(?:^|\0)160000 (\w+) 0\t([^\0]+)", rows):
            inner = Repository(
                [self.repository.git[0], "-C", f"{self.repository.top}/{path}"], self.repository.fence
            )
            if action == "update" and not self.words.has("-f --force --remote") and inner.commit(commit):
                names |= {f"{path}/{name}" for name in inner.names("diff", "HEAD", commit, "--")}
            else:
                names |= self._with_inner([path])
        return names

    def _crypt(self) -> Names:
        """git-crypt checks out again every file that it encrypts."""
        encrypted = ":(top,attr:filter=git-crypt)"
        return (
            self.repository.names("ls-files", encrypted) if self.words.action in ("lock", "unlock") else set()
        )

    def _with_inner(self, names: Iterable[str]) -> Names:
        found = set(names)
        folders = [name for name in found if os.path.isdir(os.path.join(self.repository.top, name))]
        return found.union(*(self.repository.guards_under(name, "masked", "held") for name in folders))
