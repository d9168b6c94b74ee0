"""An exchange's directory: settings, secrets and data."""

import os
import secrets
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from gapless.config import loading, partitions, template
from gapless.config.fields import is_encrypted, is_loopback, split_address
from gapless.config.leader_addresses import LeaderAddresses
from gapless.errors import Refusal

SETTINGS_FILE = "gapless.toml"
SECRET_FILE = "secret"
OLD_SECRETS_FILE = "secret.old"
ADMIN_TOKEN_FILE = "admin.token"
READ_TOKEN_FILE = "read.token"
MIN_SECRET_LENGTH = 32


class Home:
    def __init__(self, path: Path, environment: Mapping[str, str] = os.environ, partition: int = 0) -> None:
        self.path = path.absolute()
        self.partition = partition
        self.settings = partitions.of_partition(loading.load(self.path / SETTINGS_FILE, environment), partition)
        self._environment = environment
        own = f"partition-{partition}" if partition else ""
        self.data = self.path / own  # holds the partition's journal and feed
        self.leader = LeaderAddresses(
            self.settings.engine.listen, self.settings.archiver.listen, self.settings.admin.listen
        )
        self.journal = self.data / "journal"
        self.archive = self.path / self.settings.archiver.archive / own if self.settings.archiver.archive else None
        self.feed = self.data / "feed"
        self.accounts_database = self.path / "accounts" / "accounts.db"

    def each_partition(self) -> list["Home"]:
        return [
            self if partition == self.partition else Home(self.path, self._environment, partition)
            for partition in range(self.settings.partitions)
        ]

    @cached_property
    def secret(self) -> bytes:
        """What the roles prove to each other."""
        return self.credential(SECRET_FILE).encode()

    def secrets_to_unseal(self) -> list[bytes]:
        """A web key's secret is encrypted under the roles' secret of the day it was made."""
        old = self.credential(OLD_SECRETS_FILE).split() if (self.path / OLD_SECRETS_FILE).exists() else []
        return [self.secret, *(text.encode() for text in old)]

    def credential(self, name: str) -> str:
        path = self.path / name
        try:
            text = path.read_text(encoding="utf-8-sig").strip()
        except OSError as error:
            raise Refusal(f"cannot read {path}: {error.strerror}; it is made by `gapless init`") from None
        if len(text) < MIN_SECRET_LENGTH:
            raise Refusal(f"{path} has fewer than {MIN_SECRET_LENGTH} characters; fill it with random ones")
        return text

    def bind(self, address: str, for_roles: bool = False) -> tuple[str, int]:
        host, port = split_address(address)
        if for_roles and not is_encrypted(address) and not is_loopback(self.settings.bind):
            return host, port  # a clear link never listens beyond loopback
        return self.settings.bind or host, port


def create(path: Path, chosen: Mapping[str, Any]) -> None:
    if (path / SETTINGS_FILE).exists():
        raise Refusal(f"{path / SETTINGS_FILE} exists already; choose another directory")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in (SECRET_FILE, ADMIN_TOKEN_FILE, READ_TOKEN_FILE):
        if not (path / name).exists():
            create_file(path / name, secrets.token_hex(32) + "\n", 0o600)
    create_file(path / SETTINGS_FILE, template.render(chosen), 0o644)


def create_file(path: Path, text: str, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
