"""A second opinion on JavaScript and TypeScript: faults that the tokens alone make certain.

The grammars lag behind both languages, so an alarm takes their word and this one too.
"""

import re
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?P<space>\s+|\ufeff|//[^\n]*|\A\#![^\n]*|/\*[\s\S]*?\*/)
    |(?P<literal>"(?:[^"\\\n]|\\[\s\S])*+"|'(?:[^'\\\n]|\\[\s\S])*+'|\.?\d[\w.]*+)
    |(?P<decorator>@[\w$.\#]*)
    |(?P<name>\#?(?:[\w$\u0300-\u036f\u200c\u200d]|\\u\{?\w+\}?)++)
    |(?P<sign>\.\.\.|=>|\?\.(?!\d)|\+\+|--|[=!]==?|(?:&&|\|\||\?\?|[-+%^|&])=?|/(?!\*)=?|[][(){}<>=!?:;,.*~`])
    """,
    re.VERBOSE,
)
_REGEX = re.compile(r"/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/\w*")
_TEMPLATE_TEXT = re.compile(r"(?:[^\\]|\\[\s\S])*?(`|\$\{)")
_ELEMENT = re.compile(r"<\s*+(?:>|(?!const\s)[\w$][\w$.:-]*+(?!\s*[,=]|\s+extends\s))")
_TAG_TEXT = re.compile(r"""(?:"[^"]*"|'[^']*'|//[^\n]*|/\*[\s\S]*?\*/|=>|[^"'{<>/])*+(/\s*>|[{<>])""")
_CHILD_TEXT = re.compile(r"[^{<]*+(\{|<\s*/[^<>]*>|<)")

_KEYWORDS = frozenset(
    "abstract accessor as assert asserts async await break case catch class const continue "  # noqa: SIM905
    "debugger declare default defer delete do else enum export extends finally for from function get global "
    "if implements import in infer instanceof interface is keyof let module namespace new of out override "
    "private protected public readonly return satisfies set source static switch throw try type typeof "
    "unique using var void while with yield".split()
)
_BEFORE_A_VALUE = frozenset("await case default do else in of return throw typeof yield".split())  # noqa: SIM905
_BETWEEN_VALUES = frozenset("= == === != !== && || ?? += -= /= => . ?. / % ^".split())  # noqa: SIM905
_NEEDS_MORE = _BETWEEN_VALUES | {"+", "-", "|", "&", "...", ":"}
_OPENER_OF = {")": "(", "]": "[", "}": "{"}
_ENDS = frozenset({*_OPENER_OF, ";", ","})


@dataclass
class _Open:
    """A bracket, a template or a part of a JSX element that is not closed yet."""

    kind: str
    """The bracket itself, or `template`, `tag` or `children`."""
    is_list: bool = False
    """Commas part what it holds, and a line break does not."""
    is_loop: bool = False
    conditions: int = 0
    """Each `?` or `case` in it, which a colon may follow."""


class _Certain(Exception):
    pass


def has_certain_fault(language: str, text: str) -> bool:
    try:
        _Reader(language, text).read()
    except _Certain:
        return True
    return False


class _Reader:
    def __init__(self, language: str, text: str) -> None:
        self._text, self._at = text, 0
        self._has_types, self._has_elements = language != "javascript", language != "typescript"
        self._open = [_Open("")]
        self._line: list[str] = []
        """The tokens so far on this line."""
        self._last, self._last_kind = ";", "sign"

    def read(self) -> None:
        while self._at < len(self._text):
            if self._open[-1].kind in ("template", "tag", "children"):
                self._read_text()
            else:
                self._read_token()
        if len(self._open) > 1 or self._last in _NEEDS_MORE:
            raise _Certain

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (found := pattern.match(self._text, self._at)):
            raise _Certain
        self._at = found.end()
        return found

    def _read_text(self) -> None:
        inside = self._open[-1]
        end = self._take({"template": _TEMPLATE_TEXT, "tag": _TAG_TEXT}.get(inside.kind, _CHILD_TEXT))[1]
        self._last, self._last_kind = "", "end"
        if end.endswith("{"):
            self._open.append(_Open("{"))
            self._last, self._last_kind = "={" if inside.kind == "tag" else "{", "sign"
        elif end == "<":  # in a tag, it begins type arguments
            self._open.append(_Open("tag", is_list=inside.kind == "tag"))
        elif end == ">" and not inside.is_list:
            inside.kind = "children"
        else:
            self._open.pop()

    def _read_token(self) -> None:
        wants_value = self._last in _BEFORE_A_VALUE or (
            self._last_kind == "sign" and self._last not in (*_OPENER_OF, "++", "--", "!", "<", ">")
        )
        if wants_value and self._has_elements and _ELEMENT.match(self._text, self._at):
            self._at += 1
            self._open.append(_Open("tag"))
            return
        start, found = self._at, self._take(_TOKEN)
        token, kind = found[0], found.lastgroup or ""
        if kind == "space":
            self._line = [] if "\n" in token else self._line
            return
        is_negated = self._last == "!" and self._text[start - 1] == "!" and token == "/"
        if token[0] == "/" and (wants_value or is_negated) and (regex := _REGEX.match(self._text, start)):
            self._at, token, kind = regex.end(), regex[0], "literal"
        if token in _KEYWORDS and self._last not in (".", "?."):
            kind = "keyword"
        if self._cannot_follow(token, kind) or (not self._has_types and self._begins_a_type(token, kind)):
            raise _Certain
        self._nest(token)
        self._line.append(token)
        self._last, self._last_kind = token, kind

    def _cannot_follow(self, token: str, kind: str) -> bool:
        last, inside = self._last, self._open[-1]
        is_key = kind == "keyword" and inside.kind == "{" and self._text.startswith(":", self._at)
        if kind in ("name", "literal") or (is_key and inside.is_list):
            if self._last_kind in ("name", "literal"):
                return bool(self._line) or inside.is_list
            # In parentheses, a name follows a decorator's arguments.
            return inside.is_list and last in _OPENER_OF and (last, inside.kind) != (")", "(")
        if token == "{" and last == "}":
            return inside.kind == "["
        if last == ":" and inside.conditions and token in ("}", ";"):
            return False
        if token in _ENDS or token in _BETWEEN_VALUES:
            has_no_start = last in ("(", "{", "[", ",", ";") and token in _BETWEEN_VALUES
            is_empty = last == "={" or (last in ("(", "{", ",") and token == "," and inside.kind != "[")
            is_early_end = token == ";" and inside.is_list and not inside.is_loop
            is_nameless = last in ("const", "var") and self._line[-2:-1] != ["."] and token == "="
            return last in _NEEDS_MORE or has_no_start or is_empty or is_early_end or is_nameless
        return False

    def _begins_a_type(self, token: str, kind: str) -> bool:
        if token != ":":
            return kind == "name" and self._line[-1:] in (["interface"], ["type"], ["enum"], ["implements"])
        inside = self._open[-1]
        is_declared = self._line[-2:-1] in (["let"], ["const"], ["var"])
        return is_declared or (not inside.conditions and (inside.kind == "(" or self._last == ")"))

    def _nest(self, token: str) -> None:
        inside = self._open[-1]
        if token in _OPENER_OF:
            if self._open.pop().kind != _OPENER_OF[token]:
                raise _Certain
        elif token in ("(", "["):
            self._open.append(_Open(token, is_list=True, is_loop=self._last in ("for", "await")))
        elif token == "{":
            self._open.append(_Open(token, is_list=self._begins_an_object()))
        elif token == "`":
            self._open.append(_Open("template"))
        elif token in ("?", "case", "default"):
            inside.conditions += 1

    def _begins_an_object(self) -> bool:
        """And not a block or a type, in which a line break ends a member."""
        inside = self._open[-1]
        if self._last == "=":
            return not {"type", "<", ">"} & set(self._line) and self._line[1:] != ["="]
        if self._last in (":", ",", "["):
            is_in_object = any(each.kind == "{" and each.is_list for each in self._open[-2:])
            return inside.is_list and inside.kind != "(" and (is_in_object or not self._has_types)
        if self._last == "(" and self._has_types:
            return not {"type", ":", "|", "&", "<"} & set(self._line)
        return self._last in ("(", "return", "default", "={")
