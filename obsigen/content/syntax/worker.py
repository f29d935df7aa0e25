"""Runs inside the fence. Answers each `[language, text]` line with a verdict, or with why there is none."""

from __future__ import annotations

import ast
import functools
import importlib
import json
import os
import re
import subprocess
import sys
import tomllib
import warnings
from collections.abc import Iterator
from html.parser import HTMLParser
from typing import TYPE_CHECKING, NamedTuple

from obsigen.content.syntax.script_tokens import has_certain_fault
from obsigen.core.system import fs
from obsigen.core.system.waiting import POLLIN, poll

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

# Each pair is newer syntax and an older form of it, which is only parsed, never run or saved.
_REMARK = r"(?:[ \t]*/\*(?:[^*]|\*(?!/))*+\*/\n)"
_SCRIPT = [
    # A line that starts with a name such as `in_stock`, which the grammar takes for the operator.
    (r"(?<![\w$])in(?:stanceof)?(?=[\d_$]|[^\x00-\x7f]|[?!]?\s*:)", "name"),
    (r"(?m)^([ \t]+)in(?:stanceof)?(?=\??[(<]|\s*=[^=>])", r"\1name"),
    (r"\bimport\.(?:defer|source)\(", "import("),
    (r"(?m)^([ \t]*)@\(.*\)$", r"\1@decorator"),
    (r"\bexport \* as [\w$]+", "export * as name"),
    (r"\b(?:with|assert)\s*\{\s*[\"']?(?:type|resolution-mode)[\"']?\s*:[^{}]*\}", ""),
    (r"\bimport (?:defer|source) (?=\*|\w+ from)", "import "),
    (r"\b(?:await )?using +(?=\w+\s*(?:=|:|of\b))", "const "),
    (r"\b(?:static |override )*accessor (?=[#\w\[])", ""),
    (r"(?m)^([ \t]+(?:static )?#[\w$]+)$", r"\1;"),  # a class field with no semicolon
    (r"\}(?=\n\s*\[\.\.\.)", "};"),  # a statement that starts with an array
    (r"(?<!&)&(?![&=])(?<=[\w ]&)(?=\w|\s)", "|"),  # a bare & in JSX text or an attribute
    (r"([{,]\s*)[\w$]+ as [\w$]+(?=\s*[,}])", r"\1name"),  # a reserved word, imported or exported
]
_TYPESCRIPT = [
    (r"\bexport type \*", "export *"),
    (r"\bexport default (?:async )?function\s*(?=[(<])", "export default function name"),
    (r"(?m)([<,]\s*|^[ \t]*)(?:in |out )+(?=[A-Z_])", r"\1"),
    (r"\bimport\(\s*[\"'][^\"'\n]*[\"'][^()]*\)", "Imported"),
    (r"(?m)^([ \t]*)global \{", r"\1namespace Global {"),
    (r"(?m)^([ \t]+(?:readonly )?)(?:abstract|accessor)(?=\??[:(;])", r"\1name"),
    (r"\bstatic (?=(?:readonly )?\[\w+:)", ""),
    (r"(?<=\w)<<(?=[A-Z]\w*>\()", "< <"),
    # A generic overload, after one with no semicolon.
    (
        rf"(?m)(?<=[\w>\])'\"}}])\n(?={_REMARK}?[ \t]*<\s*(?:const )?[A-Z]\w*(?:[,>]| extends| =|$))",
        ";\n",
    ),
    (r"(?m)([\[,]\s*(?:\.\.\.)?)(?:any|boolean|number|object|string|symbol|unknown)(?=\??:)", r"\1name"),
    (r"(?<!=)>(?=`)", ">()"),  # type arguments on a tagged template
]
_PHP = [
    (r"\|>", "|"),
    (r"\(void\)", ""),
    (r"\b(public|protected|private)\(set\)", r"\1"),
    (r"\bclone\s*\(", "cloned("),
    (r"\bfinal (?=(?:public|protected|private) (?!function|const|static))", ""),
]
_LUA = [
    (r"\bglobal\s*(?:<\w+>\s*)?\*", ""),
    (r"(?m)^([ \t]*)global (?=[\w<])", r"\1local "),
    (r"\.\.\.\s*\w+(?=\s*\))", "..."),
]
_FORMS = {
    "javascript": _SCRIPT,
    "typescript": _SCRIPT + _TYPESCRIPT,
    "tsx": _SCRIPT + _TYPESCRIPT,
    "php": _PHP,
    "lua": _LUA,
}

_GRAMMARS = {
    "typescript": ("typescript", "language_typescript"),
    "tsx": ("typescript", "language_tsx"),
    "php": ("php", "language_php"),
}
# Flow annotations in JavaScript, and Qt's translation files, which also end in .ts.
_OTHER_DIALECT = re.compile(r"\A<\?xml|@flow\b")

_STRING = r'("(?:[^"\\\n]|\\.)*+")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*[\s\S]*?\*/")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_TEMPLATE = re.compile(r"(?<!\$)\{\{|\{%|<%")

_VOID = frozenset("area base br col embed frame hr img input link meta param source track wbr".split())  # noqa: SIM905
_END_OPTIONAL = frozenset(
    "body caption colgroup dd dt head html li optgroup option p rp rt tbody td tfoot th thead tr".split()  # noqa: SIM905
)
_TEMPLATE_MARKUP = re.compile(r"\{\{|\{%|<%|<\?(?!xml)|@(?:if|foreach|model)\b")
_SCRIPT_TYPES = (None, "", "module", "text/javascript", "application/javascript")

_Change = tuple[int, int, bytes]

_BASH = "/bin/bash"
_COMPLAINT = re.compile(r"line (\d+): (?!warning)(.*)")
_OTHER_SHELL = re.compile(r"#![^\n]*\b(?:zsh|fish|t?csh|ksh|bats)\b")

_IDLE_SECONDS = 300


class Fault(NamedTuple):
    line: int
    message: str


class NoVerdict(Exception):
    """Better no verdict than a wrong one. The message says why, as a clause."""

    def __init__(self, reason: str = "it is a template, or in a dialect that is not known") -> None:
        super().__init__(reason)


def check_code(language: str, text: str) -> Fault | None:
    root = parse(language, text)
    if root.has_error and (older := _in_older_forms(language, text)) != text:
        root = max(root, parse(language, older), key=_sound_lines)
    if root.has_error and _OTHER_DIALECT.search(text[:2000]):
        raise NoVerdict
    fault = fault_in(root)
    if fault and language in ("javascript", "typescript", "tsx") and not has_certain_fault(language, text):
        raise NoVerdict(f"the checker does not know a form near line {fault.line}, which may well be valid")
    return fault or (_unpaired_tag(root) if language in ("javascript", "tsx") else None)


def parse(language: str, text: str) -> Node:
    return _parser(language).parse(text.encode("utf-8", "replace") + b"\n").root_node


def fault_in(node: Node) -> Fault | None:
    if not node.has_error:
        return None
    while inner := next((child for child in node.children if child.has_error), None):
        node = inner
    if node.is_missing:
        return Fault(
            node.start_point[0] + 1, f"missing {node.type}" if node.is_named else f"missing `{node.type}`"
        )
    # An error takes in the sound statements before it too.
    if node.is_error and (inner := next((child for child in node.children if not child.is_named), None)):
        rest = (node.text or b"")[inner.start_byte - node.start_byte :]
        return Fault(inner.start_point[0] + 1, _near(rest))
    return Fault(node.start_point[0] + 1, _near(node.text or b""))


def _in_older_forms(language: str, text: str) -> str:
    """For valid code that is newer than the grammar. Every line keeps its number."""
    for pattern, older in _FORMS.get(language, ()):
        text = _rewritten(text, pattern, older)
    return text


def _rewritten(text: str, pattern: str, older: str) -> str:
    def same_lines(found: re.Match[str]) -> str:
        replacement = found.expand(older)
        return replacement + "\n" * (found[0].count("\n") - replacement.count("\n"))

    return re.sub(pattern, same_lines, text)


def _unpaired_tag(root: Node) -> Fault | None:
    """The grammar lets any closing tag end a JSX element."""
    for found in re.finditer(b"</", root.text or b""):
        start = root.start_byte + found.start()
        closing = root.named_descendant_for_byte_range(start, start + 2)
        if closing and closing.type == "jsx_closing_element" and closing.parent:
            opened, closed = _tag_name(closing.parent.children[0]), _tag_name(closing)
            if opened != closed:
                return Fault(closing.start_point[0] + 1, f"</{closed}> does not close <{opened}>")
    return None


def _tag_name(tag: Node) -> str:
    name = tag.child_by_field_name("name")
    return (name.text or b"").decode("utf-8", "replace") if name else ""


def _near(code: bytes) -> str:
    start = code.decode("utf-8", "replace").strip().partition("\n")[0][:60]
    return f"syntax error at `{start}`, or something opened there is not closed"


def _sound_lines(root: Node) -> float:
    fault = fault_in(root)
    return fault.line if fault else float("inf")


@functools.cache
def _parser(language: str) -> Parser:
    from tree_sitter import Language, Parser

    package, function = _GRAMMARS.get(language, (language, "language"))
    return Parser(Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)()))


def first_fault(language: str, text: str) -> Fault | None:
    checks = {
        "python": _check_python,
        "bash": _check_bash,
        "html": _check_html,
        "json": _check_json,
        "jsonc": _check_json_with_comments,
        "jsonl": _check_json_lines,
        "toml": _check_toml,
        "yaml": _check_yaml,
    }
    return checks[language](text) if language in checks else check_code(language, text)


def _verdict(language: str, text: str) -> dict[str, object] | str:
    try:
        fault = first_fault(language, text)
    except NoVerdict as reason:
        return str(reason)
    except (RecursionError, MemoryError):
        return "it is too deeply nested"
    if fault is None:
        return {"ok": True}
    last_line = text.rstrip("\n").count("\n") + 1
    return {"ok": False, "line": max(1, min(fault.line, last_line)), "message": fault.message[:300]}


def _check_json(text: str) -> Fault | None:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return Fault(error.lineno, f"{error.msg} at column {error.colno}".replace(" at at ", " at "))
    return None


def _check_json_with_comments(text: str) -> Fault | None:
    for extra in (_COMMENT, _LAST_COMMA):
        text = extra.sub(lambda found: found[1] or re.sub(r".", " ", found[0]), text)
    return _check_json(text) if text.strip() else None


def _check_json_lines(text: str) -> Fault | None:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and (fault := _check_json(line)):
            return Fault(number, fault.message)
    return None


def _check_toml(text: str) -> Fault | None:
    try:
        tomllib.loads(text)
    except ValueError as error:
        line = re.search(r"at line (\d+)", str(error))
        return Fault(int(line[1]) if line else text.count("\n") + 1, str(error))
    return None


def _check_yaml(text: str) -> Fault | None:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        # Composing builds no objects, so tags such as !Ref need not be known.
        for _ in YAML(typ="safe", pure=True).compose_all(text):
            pass
    except (YAMLError, AssertionError) as error:
        if _TEMPLATE.search(text):
            raise NoVerdict from None
        if isinstance(error, MarkedYAMLError) and error.problem_mark:
            return Fault(error.problem_mark.line + 1, ", ".join(filter(None, (error.context, error.problem))))
        return Fault(text.count("\n", 0, getattr(error, "position", 0)) + 1, str(error).partition("\n")[0])
    return None


class _Found(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.fault = Fault(line, message)


def _check_html(text: str) -> Fault | None:
    """A browser accepts anything, so this looks for what breaks a page: tags that do not pair up."""
    try:
        _Pairing().check(text)
    except _Found as found:
        if _TEMPLATE_MARKUP.search(text):  # each branch of a template may open the same tag
            raise NoVerdict from None
        return found.fault
    except AssertionError:  # the parser's word for a declaration that it does not know
        raise NoVerdict from None
    return None


class _Pairing(HTMLParser):
    CDATA_CONTENT_ELEMENTS = ("script", "style", "textarea", "title", "xmp")  # type: ignore[misc]

    def __init__(self) -> None:
        super().__init__()
        self._open: list[tuple[str, int]] = []
        self._script: tuple[int, list[str]] | None = None

    def check(self, text: str) -> None:
        self.feed(text + "\n")
        if re.match(r"<[!/a-zA-Z]", self.rawdata) and not self._script:
            what = "comment" if self.rawdata.startswith("<!--") else "tag, or a quote in it,"
            raise _Found(self.getpos()[0], f"this {what} is never closed")
        self._close_down_to(0, "is never closed")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_startendtag(tag, attrs)
        if tag not in _VOID:
            self._open.append((tag, self.getpos()[0]))
        if tag == "script" and dict(attrs).get("type") in _SCRIPT_TYPES:
            self._script = (self.getpos()[0] + (self.get_starttag_text() or "").count("\n"), [])

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if "<" in tag or any("<" in name for name, _ in attrs):
            raise _Found(
                self.getpos()[0], f"<{tag.partition('<')[0]} lacks its `>`, or a quote in it is not closed"
            )

    def handle_data(self, data: str) -> None:
        if self._script:
            self._script[1].append(data)

    def handle_endtag(self, tag: str) -> None:
        script, self._script = self._script, None
        if script and (fault := check_code("javascript", "".join(script[1]))):
            raise _Found(script[0] + fault.line - 1, f"in the script: {fault.message}")
        line = self.getpos()[0]
        depth = next(
            (depth for depth in reversed(range(len(self._open))) if self._open[depth][0] == tag), None
        )
        if depth is not None:
            self._close_down_to(depth + 1, f"is not closed before </{tag}> on line {line}")
            self._open.pop()
        elif tag not in _VOID and tag not in _END_OPTIONAL:
            raise _Found(line, f"</{tag}> closes nothing")

    def _close_down_to(self, depth: int, complaint: str) -> None:
        while len(self._open) > depth:
            tag, line = self._open.pop()
            if tag not in _END_OPTIONAL:
                raise _Found(line, f"<{tag}> {complaint}")


def _check_python(text: str) -> Fault | None:
    """By the interpreter's own parser. The file may be for a newer Python than the Runtime's."""
    return _compiler_fault(text) and _compiler_fault(_as_python_311(text))


def _compiler_fault(text: str) -> Fault | None:
    try:
        # Only compiled, never run. That also finds such faults as `return` outside a function.
        compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        return Fault(error.lineno or text.count("\n", 0, text.find("\0")) + 1, error.msg)
    except ValueError as error:
        return Fault(text.count("\n", 0, text.find("\0")) + 1, str(error))
    return None


def _as_python_311(text: str) -> str:
    """With newer syntax blanked out, line for line. The grammar knows it, but lets too much else pass."""
    source = text.encode("utf-8", "replace")
    pieces, position = [], 0
    for start, end, older in sorted(_changes(parse("python", text))):
        if start >= position:
            pieces += [source[position:start], older, b"\\\n" * source.count(b"\n", start, end)]
            position = end
    return b"".join([*pieces, source[position:]]).decode("utf-8", "replace")


def _changes(root: Node) -> Iterator[_Change]:
    pending = [root]
    while pending:
        node = pending.pop()
        pending += node.named_children
        if node.type == "string" and not node.has_error:
            prefix = (node.children[0].text or b"").lower()
            if b"f" in prefix or b"t" in prefix:
                yield node.start_byte, node.end_byte, b"'' "
        elif node.type == "type_alias_statement" and not node.has_error:
            name = node.children[1]
            if not (name.text or b"").startswith(b"("):  # type(x).y = 1
                yield node.start_byte, name.end_byte, b"_"
        elif node.type in ("function_definition", "class_definition"):
            yield from _without_type_parameters(node)
        elif node.type == "except_clause" and len(kinds := node.children_by_field_name("value")) > 1:
            yield kinds[0].start_byte, kinds[0].start_byte, b"("
            yield kinds[-1].end_byte, kinds[-1].end_byte, b")"


def _without_type_parameters(definition: Node) -> Iterator[_Change]:
    # Taken even when the grammar finds fault with them, since it does not know their defaults.
    if parameters := definition.child_by_field_name("type_parameters"):
        yield parameters.start_byte, parameters.end_byte, b""


def _check_bash(text: str) -> Fault | None:
    """By `bash -n`, which reads a script and runs none of it."""
    # With no Bash, the grammar alone would reject sound scripts and pass broken ones.
    if _OTHER_SHELL.match(text) or not (fs.isabs(_BASH) and fs.access(_BASH, os.X_OK)):
        raise NoVerdict
    fault = _complaint(text)
    # macOS has Bash 3.2, which rejects sound newer scripts; there the grammar has to agree.
    return None if fault and _is_old() and not parse("bash", text).has_error else fault


@functools.cache
def _is_old() -> bool:
    return _complaint("a |& b") is not None


def _complaint(text: str) -> Fault | None:
    done = subprocess.run(
        [_BASH, "--norc", "--noprofile", "-O", "extglob", "-n"],
        input=text.encode("utf-8", "replace"),
        capture_output=True,
        env={},
    )
    if found := _COMPLAINT.search(done.stderr.decode("utf-8", "replace")):
        return Fault(int(found[1]), found[2])
    if done.returncode:
        raise NoVerdict
    return None


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (requests := poll()).register(0, POLLIN)
    while requests.poll(_IDLE_SECONDS * 1000) and (request := sys.stdin.buffer.readline()):
        sys.stdout.write(json.dumps(_verdict(*json.loads(request))) + "\n")
        sys.stdout.flush()
