"""The check after a save: right about faults, and quiet about sound modern code."""

from pathlib import Path

import pydantic
import pytest

from obsigen.content.syntax.worker import NoVerdict, first_fault
from tests.support.samples import TOKEN, edit

BROKEN = [
    ("python", "a = 1\ndef f(:\n    pass\n", 2),
    ("python", "if a:\n    b\n  c\n", 3),
    ("python", "type A = int\nprint 'x'\n", 2),
    ("python", "a = 1\nb = f'{a'\n", 2),
    ("javascript", "const a = 1;\nconst b = ;\n", 2),
    ("javascript", "let a;\nfunction f() {\n  return 1;\n", (2, 3)),
    ("javascript", "let a;\nlet b: number = 1;\n", 2),
    ("javascript", "let a;\nconst e = <div><b></div>;\n", 2),
    ("javascript", "let a;\nconst e = <div>x</span>;\n", 2),
    ("javascript", "import a from 'a';\nfunction f() {\n  let b = 1;\n  call(b;\n  return b;\n}\n", 4),
    ("typescript", "let a: number;\ninterface B { x: }\n", 2),
    ("typescript", "let a = 1;\nlet b = 'open;\nlet c = 2;\n", 2),
    ("tsx", "const A = styled.div<{ on: boolean >`color: red`;\n", 1),
    ("tsx", "let a: number;\nconst e = <p a={}>;\n", 2),
    ("typescript", "interface I { a: number\n  in_stock: number other: 1 }\n", 2),
    ("typescript", "const o = {\n  a: 1\n  type: 2,\n};\n", (2, 3)),
    ("typescript", "let a;\ncosnt b = `${a}`;\n", 2),
    ("typescript", "let a;\n<<<<<<< HEAD\nf();\n=======\ng();\n>>>>>>> b\n", (2, 4)),
    ("php", "<?php\n$a = 1;\n$b = (2;\n", 3),
    ("php", "<?php\n$a = 1\n$b = 2;\n", (2, 3)),
    ("lua", "local a = 1\nif a then\nprint(a)\n", (2, 3)),
    ("lua", "local a = 1\nlocal b = = 2\n", 2),
    ("bash", "echo a\nfi\n", 2),
    ("bash", "echo a\nif true; then\n  echo b\n", 3),
    ("html", "<p>a\n<div><span>b</div>\n", 2),
    ("html", "<p>a\n</section>\n", 2),
    ("html", "<p>a\n<!-- open\n", 2),
    ("html", "<p>a\n<div class='x'\n<p>b</p></div>", 2),
    ("html", "<script>\nlet a = ;\n</script>", 2),
    ("json", '{\n"a": 1 "b": 2}', 2),
    ("jsonc", '{ // fine\n"a": }', 2),
    ("jsonl", '{"a": 1}\n{"a"}\n', 2),
    ("toml", "a = 1\nb = \n", 2),
    ("yaml", "a: 1\nb: c: d\n", 2),
]
SOUND = [
    (
        "python",
        "type P[T] = list[T]\ndef f[T: int = int, *Ts](a: T): return f'{a['k']!r:>{3}}'\nclass C[T]: ...\n",
    ),
    ("python", "try:\n    x = t'{a}'\nexcept A, B:\n    pass\nmatch x:\n    case [1, *_]: pass\n"),
    (
        "javascript",
        "import d from './d.json' with { type: 'json' };\nawait using r = f();\na ??= b?.[0] ?? 1_0n;\n",
    ),
    (
        "javascript",
        "class A { static #n = 1; static { } accessor b = 2 }\nexport { A as default, A as catch };\n",
    ),
    ("javascript", "const e = <><a href='?a=1&b=2' {...p}>R&D & more</a><A.B>{x}</A.B></>;\n"),
    ("typescript", "export type * from 'a';\ninterface B<in T, out U> {}\nconst c = {} satisfies B<1, 2>;\n"),
    (
        "typescript",
        "export default function (): void;\nlet a: import('a').B<string>[];\nfunction f<const T>() {}\n",
    ),
    *(
        ("typescript", f"{kind} {{ a: number\n  {member}: number }}\n")
        for kind in ("interface I", "type T =", "class C")
        for member in ("in_stock", "in2", "in$", "instanceof_x", "in", "in?", "in()", "inés", "abstract()")
    ),
    ("javascript", "let a = 1\nin_stock = `${a}`\nclass C { a = 1\n  in_use = 2 }\n"),
    ("typescript", "class A { static [key: string]: 1 }\nf<<T>(v: T) => void>()\nimport.defer('a')\n"),
    ("tsx", "const A = styled.div<{ on: boolean }>`color: red`;\nconst f = () =>`a`;\n"),
    ("tsx", "const B = styled(C).attrs<P>({})<{\n  f: (a: Array<P>) => void;\n}>`<b>`;\n"),
    ("tsx", "const F = <T,>(p: { a: T }) => <List<T> items={[p.a]} />;\n"),
    ("php", "<p><?= $a ?></p><?php\nenum E: int { case A = 1; }\n$b = match(true) { default => $c?->d };\n"),
    ("php", "<?php\nclass A { public private(set) int $b { get => 1; } }\n$c = 'a' |> strlen(...);\n"),
    ("lua", "local a <const> = 1 // 2 | 3\ngoto done\n::done::\n"),
    ("bash", "case $a in @(x|y)) ;;& *) ;; esac\ncat <<A <<-'B' |& tee\n$((1))\nA\n\tB\n"),
    ("html", "<!doctype html><title>a < b <i></title><ul><li>a<li>b<br></ul><svg><path/></svg><p>1 < 2"),
    ("jsonc", '{ /* a */ "b": "//", "c": [1,], }'),
    ("yaml", "a: !Ref b\nc: &d {e: 1}\nf: *d\n---\ng: ${{ h }}\n"),
]


@pytest.mark.parametrize(("language", "text", "lines"), BROKEN)
def test_a_fault_is_found_on_its_line(language, text, lines):
    fault = first_fault(language, text)
    assert fault and fault.message
    assert min(fault.line, text.rstrip().count("\n") + 1) in (lines if isinstance(lines, tuple) else (lines,))


@pytest.mark.parametrize(("language", "text"), SOUND)
def test_sound_modern_code_passes(language, text):
    assert first_fault(language, text) is None


@pytest.mark.parametrize(
    ("language", "text"),
    [("yaml", "{{- if .a }}\nb: 1\n{{- end }}\n"), ("html", "{% if a %}<div>{% endif %}")],
)
def test_a_template_gets_no_verdict(language, text):
    with pytest.raises(NoVerdict):
        first_fault(language, text)


@pytest.mark.parametrize(
    "code",
    [
        "export import type = require('a');",
        "type A = { [K in Keys] };",
        "type X<T> = T extends (infer U extends 1 ? U : T) ? U : T;",
    ],
)
def test_a_valid_form_that_the_grammar_lacks_raises_no_alarm(device, code):
    saved = device.call("write_file", path="S/a.ts", content=f"let s = `it's ${{/[(]/.test('(')}}`\n{code}\n")
    assert saved["syntax"] is None and "near line 2" in saved["note"]


@pytest.mark.heavy
def test_installed_packages_pass():
    zod = Path(__file__).parents[2] / "node/node_modules/zod/v4/core"
    for language, paths in {
        "python": Path(pydantic.__file__).parent.glob("_internal/*.py"),
        "typescript": zod.glob("*.d.ts"),
        "javascript": zod.glob("*.js"),
    }.items():
        faults = {path.name: first_fault(language, path.read_text()) for path in paths}
        assert faults and not any(faults.values()), faults


def test_every_save_is_checked_and_stands(device, folder):
    for name, text in {
        "a.py": "a = (",
        "a.TS": "let a: = 1",
        "a.jsx": "<a>",
        "a.php": "<?php (",
        "a.lua": "if",
        "script": "#!/usr/bin/env bash\nfi",
        "a.html": "<div>",
        "a.json": "{ // no\n}",
        "a.toml": "a",
        "a.yml": "a: [",
    }.items():
        syntax = device.call("write_file", path=f"S/{name}", content=text)["syntax"]
        assert syntax["ok"] is False and syntax["line"] and syntax["message"], name
        assert (folder / name).read_text() == text
    assert device.call("edit_file", path="S/a.py", edits=edit("(", "()"))["syntax"] == {"ok": True}
    assert device.call("write_file", path="S/tsconfig.json", content="{ // yes\n}")["syntax"] == {"ok": True}
    assert device.call("write_file", path="S/a.txt", content="(")["syntax"] is None


def test_the_check_runs_nothing_and_quotes_no_token(device, folder):
    device.call("write_file", path="S/a.sh", content=f"touch {folder}/ran; $(touch {folder}/ran)")
    assert not (folder / "ran").exists()
    syntax = device.call("write_file", path="S/a.js", content=f"let a = '{TOKEN}\n")["syntax"]
    assert not syntax["ok"] and TOKEN[:10] not in syntax["message"]


def test_a_hostile_file_costs_only_its_own_verdict(device):
    for name, text in {
        "a.py": "-" * 200_000 + "1",
        "a.json": "[" * 500_000,
        "a.sh": "$(" * 100_000,
        "a.lua": "x" * 2**22,
    }.items():
        result = device.call("write_file", path=f"S/{name}", content=text)
        assert "not checked" in result["note"] if result["syntax"] is None else not result["syntax"]["ok"]
    assert device.call("write_file", path="S/b.py", content="a = 1")["syntax"] == {"ok": True}
