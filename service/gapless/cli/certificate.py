import argparse
from pathlib import Path

from gapless.config.home import Home, create_file
from gapless.runtime.certificate import derive


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, help="the exchange's directory")


def run(arguments: argparse.Namespace) -> None:
    home = Home(arguments.directory)
    path = home.path / "link.pem"
    path.unlink(missing_ok=True)
    create_file(path, b"".join(derive(home.secret)).decode(), 0o600)
    print(f"wrote {path}; it holds a private key, so keep it as you keep the secret")
