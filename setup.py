"""Compiles the cores with mypyc. A core is any module that imports native integers."""

import os
import platform
from pathlib import Path

from mypyc.build import mypycify
from setuptools import setup

cores = sorted(
    str(path)
    for root in ("protocol", "service")
    for path in Path(root).rglob("*.py")
    if "from mypy_extensions import" in path.read_text()
)

# One group is one C file, so that the C compiler can inline the codecs into their callers.
extensions = mypycify(
    # The build environment lacks the libraries that only the shells import.
    ["--follow-imports=silent", "--ignore-missing-imports", *cores],
    group_name="gapless_cores",
    opt_level=os.environ.get("MYPYC_OPT_LEVEL", "2"),
    debug_level="0",
)
# Every error path of mypyc's code calls one of these. Told that they are rare, the compiler moves those paths aside.
RARE_CALLS = (
    "void CPy_AddTraceback(const char *, const char *, int, struct _object *)",
    "void CPy_TypeErrorTraceback(const char *, const char *, int, struct _object *, const char *, struct _object *)",
    "void CPy_AttributeError(const char *, const char *, const char *, const char *, int, struct _object *)",
)
hints = Path("build", "rare_calls.h")
hints.write_text("struct _object;\n" + "".join(f"__attribute__((cold)) {call};\n" for call in RARE_CALLS))
# Those paths also make even a one-line function look too large to inline. Clang ignores these.
flags = ["--param=max-inline-insns-auto=60", "--param=inline-unit-growth=60"]
if os.environ.get("CC", platform.python_compiler()).lower().startswith("gcc"):
    flags.append("-flto=auto")  # the one large file is then compiled on every core
for extension in extensions:
    extension.extra_compile_args += ["-include", str(hints), *flags]
    extension.extra_link_args += flags

setup(
    package_dir={"gapless_protocol": "protocol/gapless_protocol", "gapless": "service/gapless"},
    ext_modules=extensions,
)
