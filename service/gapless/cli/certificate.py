import argparse
from pathlib import Path

from gapless.config.home import Home, create_file
from gapless.runtime.certificate import derive


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="the exchange's directory")


def run(arguments: argparse.Namespace) -> None:
    home = Home(arguments.directory)
    certificate, key = derive(home.secret)
    for name, content, mode, what in (
        ("link.crt", certificate, 0o644, "the certificate, which is public"),
        ("link.pem", certificate + key, 0o600, "the certificate and its key; keep it as you keep the secret"),
    ):
        (home.path / name).unlink(missing_ok=True)
        create_file(home.path / name, content.decode(), mode)
        print(f"{home.path / name}: {what}")
