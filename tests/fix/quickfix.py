"""Debian's QuickFIX as a judge, with the configuration that the manual gives."""

import queue
import re
import shutil
import subprocess
import threading
from pathlib import Path

from tests.fix.wire import DATA, Received, pairs, timestamp

DICTIONARY = DATA / "FIX44.xml"
MANUAL = Path(__file__).parents[2] / "docs" / "fix.md"
TIMEOUT_S = 60


def why_absent():
    if not shutil.which("g++") or not Path("/usr/include/quickfix").exists():
        return "needs g++ and libquickfix-dev"
    return "" if DICTIONARY.exists() else "needs QuickFIX's dictionary in ../shared/data/fix"


def compiled(source, directory, *flags):
    program = directory / source.stem
    subprocess.run(["g++", "-std=c++14", "-w", *flags, source, "-o", program, "-lquickfix", "-lpthread"], check=True)
    return program


class QuickFix:
    """`heard` has every application message. Whatever QuickFIX or the exchange rejects fails the test."""

    def __init__(self, program, directory, key, *addresses):
        settings = re.search(r"```ini\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        ports = [address.rpartition(":")[2] for address in addresses]
        chosen = {"SenderCompID": key["key"], "Password": key["secret"], "SocketConnectPort": ports[0]}
        for name, value in (chosen | {"DataDictionary": DICTIONARY}).items():
            settings, count = re.subn(rf"^{name}=.*", f"{name}={value}", settings, flags=re.MULTILINE)
            assert count == 1, name
        for number, port in enumerate(ports[1:], 1):
            settings += f"SocketConnectHost{number}=127.0.0.1\nSocketConnectPort{number}={port}\n"
        directory.mkdir(exist_ok=True)
        (directory / "client.cfg").write_text(settings)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([program, "client.cfg"], cwd=directory, text=True, **pipes)
        self.lines, self.heard, self.logons = queue.Queue(), [], 0
        threading.Thread(target=lambda: list(map(self.lines.put, self.process.stdout)), daemon=True).start()

    def send(self, kind, fields):
        print(f"35={kind}|{fields}".replace("<TIME>", timestamp()), file=self.process.stdin, flush=True)

    def ask(self, kind, fields, count=1):
        """Returns the next application messages."""
        self.send(kind, fields)
        return self.next(count)

    def next(self, count=1):
        start = len(self.heard)
        self.until(lambda: len(self.heard) >= start + count)
        return self.heard[start:]

    def until(self, check):
        while not check():
            event, _, text = self.lines.get(timeout=TIMEOUT_S).rstrip("\n").partition(" ")
            message = Received(pairs(text))
            assert event != "rejected", text
            assert message.get(35) not in ("3", "j"), text
            self.logons += event == "logon"
            self.heard += [message] * (event == "app")

    def close(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
