"""A model's Markdown as HTML that can do nothing: no tags of its own, no links, no images.

A link or an image address is a way for a misled model to carry file content to a third party.
"""

import re
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

from obsigen_tenant.text import visible

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_ALL_BUT_LAYOUT = re.compile("[^\n\t\u200c\u200d]+")


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    blocks = ["blockquote", "code", "fence", "heading", "hr", "list", "table"]
    inlines = ["backticks", "emphasis", "escape", "newline", "strikethrough"]
    return MarkdownIt("zero", {"breaks": True, "html": False}).enable(blocks + inlines)


def visible_lines(text: str) -> str:
    """Like `visible`, but line breaks, tabs and the joiners of emoji and Persian stay."""
    return _ALL_BUT_LAYOUT.sub(lambda run: visible(run[0]), text.replace("\r\n", "\n"))


def prose(text: str) -> Markup:
    markdown = _markdown()
    tokens = markdown.parse(visible_lines(text))
    for token in tokens:
        # A table's alignment comes as a style attribute, which the page's policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h4"
    return Markup(markdown.renderer.render(tokens, markdown.options, {}))
