"""Runs the marked examples of a page as a reader would: pasted into one shell. docs/testing.md has the marks."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from gapless.config import partitions
from gapless.config.fields import split_address
from gapless.config.ports import on_free_ports
from tests.exchange import GAPLESS, ONLY_LOOPBACK, descendants, eventually, is_running

ROOT = Path(__file__).resolve().parents[2]
MARK = "<!-- test"
MARKED_BLOCK = re.compile(r"^<!-- test(?: (output)| after (\S+))? -->\n+```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TIMEOUT_S = 150


class Example(NamedTuple):
    script: str
    shown_lines: list[str]


def marked_pages():
    return [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if _marks(page.read_text())]


def _marks(text):
    return sum(line.startswith(MARK) for line in text.splitlines())


def _blocks(page):
    text = page.read_text()
    blocks = MARKED_BLOCK.findall(text)
    assert len(blocks) == _marks(text), f"{page.name} has a mark that is misspelt, or that no code block follows"
    return blocks


def _lineage(page):
    """The pages that this one goes on from, and then itself."""
    earlier = [(page.parent / name).resolve() for _, name, _, _ in _blocks(page) if name]
    return [*(each for other in earlier for each in _lineage(other)), page]


def groups():
    """Pages that go on from the same page share its shell, and so its exchange."""
    by_first = {}
    for page in marked_pages():
        by_first.setdefault(_lineage(page)[0], []).append(page)
    return list(by_first.values())


def read(*pages):
    script, shown_lines = "", []
    for page in dict.fromkeys(each for last in pages for each in _lineage(last)):
        for is_output, _, language, code in _blocks(page):
            if is_output:
                shown_lines += filter(str.strip, code.splitlines())
            else:
                script += {"sh": code, "python": f"python -c {shlex.quote(code)}\n"}[language]
    return Example(script, shown_lines)


def check(pages, directory):
    """Fails if a command does, or if a line that the pages show is not printed, in its order."""
    example = read(*pages)
    environment, moved = _free_addresses()

    def on_free_addresses(text):
        return re.sub(r"[\d.]+:\d+", lambda address: moved.get(address[0], address[0]), text)

    printed = _paste(on_free_addresses(example.script), directory, environment)
    unread = iter(printed.splitlines())
    for line in map(on_free_addresses, example.shown_lines):
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        assert any(re.fullmatch(pattern, " ".join(each.split())) for each in unread), f"no {line!r} in:\n{printed}"


def _free_addresses():
    """The variables that move an exchange off its default addresses, and where each of those went."""
    free = on_free_ports({})
    environment, moved = {}, {}
    for section, name, default in partitions.addresses():
        address = free[section][name]
        if (section, name) == ("feed", "group") and not ONLY_LOOPBACK:
            address = f"127.0.0.1:{split_address(address)[1]}"
        moved[default] = environment[f"GAPLESS_{section}__{name}".upper()] = address
    return environment | ({} if ONLY_LOOPBACK else {"GAPLESS_STREAM__MODE": "unicast"}), moved


def _paste(script, directory, environment):
    programs = _as_installed_checkout(directory)
    environment = os.environ | environment | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    output, errors = directory / ".output", directory / ".errors"
    with output.open("w") as stdout, errors.open("w") as stderr:
        # On standard input, where a command that reads it swallows the next lines, as it would in a terminal.
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            cwd=directory,
            env=environment,
            start_new_session=True,
        )
    try:
        # What the example left running is stopped while the shell can still wait for it.
        shell.communicate(f"trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n{script}".encode(), TIMEOUT_S)
    finally:
        if shell.returncode is None:
            started = descendants(shell.pid)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
            eventually(lambda: not any(map(is_running, started)))
    assert shell.returncode == 0, output.read_text() + errors.read_text()
    return output.read_text()


def _as_installed_checkout(directory):
    """Makes `make install` a no-op there, and `gapless` and `python` the ones under test. Returns their folder."""
    programs = directory / ".venv" / "bin"
    programs.mkdir(parents=True)
    (programs / "activate").touch()
    (directory / "Makefile").write_text("install:\n\t@true\n")
    (directory / "examples").symlink_to(ROOT / "examples")
    for name, command in {"gapless": GAPLESS, "python": [sys.executable]}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (programs / name).chmod(0o755)
    return programs
