"""A password never comes as an argument, which other users of the host could read."""

import getpass
import sys

from gapless.errors import Refusal


def read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.buffer.readline(1024).decode("utf-8-sig", "replace").rstrip("\r\n")
    if not sys.stdin.isatty():
        raise Refusal("there is no terminal to ask for the password; give --password-stdin")
    return getpass.getpass()
