"""Valid code that the grammars do not know yet, and an older way to say each."""

import re

_SCRIPT = [
    (r"\b(?:with|assert)\s*\{\s*[\"']?(?:type|resolution-mode)[\"']?\s*:[^{}]*\}", ""),
    (r"\bimport (?:defer|source) (?=\*|\w+ from)", "import "),
    (r"\b(?:await )?using (?=\w+\s*(?:=|:|of\b))", "const "),
]
_TYPESCRIPT = [
    (r"\bexport type \*", "export *"),
    (r"(?<=[<,])(\s*)(?:in |out )+(?=[A-Z_])", r"\1"),
    (r"(?<!await )\bimport\(\s*[\"'][^\"'\n]*[\"'][^()]*\)(?=\.)", "Imported"),
]
_FORMS = {
    "javascript": _SCRIPT,
    "typescript": _SCRIPT + _TYPESCRIPT,
    "tsx": _SCRIPT + _TYPESCRIPT,
}


def in_older_forms(language: str, text: str) -> str:
    """Every line keeps its number."""
    for pattern, older in _FORMS.get(language, ()):
        text = _rewritten(text, pattern, older)
    return text


def _rewritten(text: str, pattern: str, older: str) -> str:
    def same_lines(found: re.Match[str]) -> str:
        replacement = found.expand(older)
        return replacement + "\n" * (found[0].count("\n") - replacement.count("\n"))

    return re.sub(pattern, same_lines, text)
