"""The lists in setup.py agree with the source."""

import ast
import re
from pathlib import Path

import setup

ROOT = Path(setup.__file__).parent
COMPILED = setup.compiled_modules(ROOT)


def test_every_listed_module_exists():
    listed = [*setup.patterns(setup.COMPILED), *setup.patterns(setup.INTERPRETED)]
    assert [pattern for pattern in listed if not any(ROOT.glob(pattern))] == [], "correct the lists in setup.py"


def test_every_module_with_native_integers_is_compiled():
    sources = [path for package in ("protocol", "service") for path in (ROOT / package).rglob("*.py")]
    native = {path for path in sources if "mypy_extensions" in path.read_text()}
    assert native
    assert native - COMPILED == set(), "add them to COMPILED in setup.py"


def test_no_compiled_module_declares_a_msgspec_struct():
    declaring = {
        path
        for path in COMPILED
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and {"Struct", "msgspec.Struct"} & set(map(ast.unparse, node.bases))
    }
    assert declaring == set(), "add them to INTERPRETED in setup.py"


def test_every_inlined_function_exists():
    defined = set()
    for path in COMPILED:
        for node in ast.parse(path.read_text()).body:
            members = node.body if isinstance(node, ast.ClassDef) else [node]
            prefix = f"{node.name}." if isinstance(node, ast.ClassDef) else ""
            names = [prefix + each.name for each in members if isinstance(each, ast.FunctionDef)]
            defined |= {(module, name) for module in (path.stem, f"{path.parent.name}.{path.stem}") for name in names}
    listed = {(module, name) for module, names in setup.INLINED.items() for name in names.split()}
    assert listed - defined == set(), "correct INLINED in setup.py"


def test_only_the_writes_of_integers_become_typed_stores():
    changed = setup.with_typed_stores(setup.WRITER_HEADER.read_text())
    writes = dict(re.findall(r"^BytesWriter_Write(\w+)Unsafe(.*?)^}", changed, re.M | re.S))
    assert {name for name, body in writes.items() if "->value = " in body and "memcpy(" not in body} == {
        f"I{bits}{order}" for bits in (16, 32, 64) for order in ("LE", "BE")
    }
    assert [name for name, body in writes.items() if name[0] == "F" and "->value = " in body] == []


def test_a_build_keeps_only_the_compilers_work_of_an_earlier_one(tmp_path):
    kept = ["lib.linux/gapless_cores__mypyc.so", "temp.linux/cores.o"]
    for name in [*kept, "lib.linux/gapless/moved.py", "lib.linux/gapless/moved.so", "bdist.linux/wheel/gapless/a.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    setup.remove_staged_packages(tmp_path)
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()) == kept
