"""Finds which slides of a deck's two versions are the same ones."""

import itertools
import re
from collections.abc import Sequence

from obsigen.content.documents.comparing.alignment import Axis, Pairs, best_first
from obsigen.content.documents.formats.package import Package
from obsigen.core.base.visible import count_text, some_of

_HEADING = re.compile(r"(?m)^## Slide \d+")
_LEAST_ALIKE = 0.6
_Slide = tuple[str, str | None]
"""Its text and its id."""


def slides_matched(old: list[str], new: list[str], files: Sequence[bytes]) -> tuple[list[str], str]:
    """The old lines with the slides that stay under their new numbers, and what came and went in words."""
    before, after = map(_slides, (old, new), files)
    pairs = _pairs(before, after)
    axis = Axis(pairs, sorted(after.keys() - pairs.values()), sorted(before.keys() - pairs.keys()))
    if not (before and after and (axis.added or axis.removed)):
        return old, ""
    told = {
        "added": axis.added,
        "deleted": axis.removed,
        "moved": sorted(pairs[was] for was in axis.moved),
        "changed": sorted(now for was, now in pairs.items() if before[was][0] != after[now][0]),
    }
    lines = "".join(
        f"## Slide {pairs.get(was, f'{was}, as it was')}{text}" for was, (text, _) in before.items()
    )
    phrases = (
        f"{count_text(len(at), 'slide')} {verb} "
        f"({'formerly ' * (verb == 'deleted')}{some_of(list(map(str, at)))})"
        for verb, at in told.items()
        if at
    )
    return lines.splitlines(), "; ".join(phrases)


def _slides(lines: list[str], file: bytes) -> dict[int, _Slide]:
    texts = _HEADING.split("".join(f"{line}\n" for line in lines))[1:]
    ids: list[str | None] = []
    if texts and file.startswith(b"PK") and (package := Package(file)).main:
        ids = [entry.get("id") for entry in package.parse(package.main).iterfind("{*}sldIdLst/*")]
    return dict(enumerate(zip(texts, itertools.chain(ids, itertools.repeat(None)), strict=False), 1))


def _pairs(old: dict[int, _Slide], new: dict[int, _Slide]) -> Pairs:
    """By the words that they share, and then by their ids, which some programs give out anew at a save."""
    before, after = ({at: set(text.split()) for at, (text, _) in side.items()} for side in (old, new))
    scored = []
    for was, now in itertools.product(old, new):
        shared = len(before[was] & after[now])
        likeness = (shared + 1) / (len(before[was]) + len(after[now]) - shared + 1)
        is_alike, has_same_id = likeness >= _LEAST_ALIKE, old[was][1] == new[now][1]
        if is_alike or has_same_id:
            scored.append((likeness < 1, not is_alike, not has_same_id, -likeness, abs(was - now), was, now))
    return best_first((was, now) for *_, was, now in sorted(scored))
