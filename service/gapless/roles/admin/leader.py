"""Calls the admin API of a cluster, on whichever host leads partition 0."""

import asyncio
import time
from typing import Any

from gapless.cluster import operator
from gapless.cluster.etcd import EtcdError
from gapless.config.fields import split_address
from gapless.roles.admin.client import AdminClient
from gapless.roles.admin.errors import UnavailableError

RETRY_S = 0.1
HOST_ONLY = ("127.0.0.1", "localhost", "0.0.0.0")


class LeaderClient(AdminClient):
    """Rides out an election by repeating what certainly changed nothing."""

    connect_timeout_s = 2.0
    _is_located = False

    def call(self, method: str, path: str, body: Any = None) -> Any:
        deadline_s = time.monotonic() + operator.PATIENCE_S
        while True:
            if not self._is_located:
                self.address, self._is_located = self._locate(), True
            try:
                return super().call(method, path, body)
            except UnavailableError:
                self._is_located = False
                if time.monotonic() > deadline_s:
                    raise
            time.sleep(RETRY_S)

    def _locate(self) -> str:
        try:
            leader = asyncio.run(operator.find_leader(self._home))
        except EtcdError:
            return self.address  # a leader goes on without etcd, and its operator must still be able to halt it
        if not leader.is_signed(self._home.secret):
            return self._home.settings.admin.listen  # the token goes nowhere on etcd's word alone
        host, port = split_address(leader.admin)
        if host in HOST_ONLY and leader.name != self._home.settings.cluster.listen:
            host = split_address(leader.name)[0]
        return f"{host}:{port}"
