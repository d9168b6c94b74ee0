"""The few calls of etcd's v3 JSON API that the election needs."""

import base64
import ssl
from typing import Any, NamedTuple

import aiohttp

from gapless.config.home import Home
from gapless.errors import Refusal

TIMEOUT_S = 0.6


class EtcdError(Refusal):
    """No member answered, so a write may or may not have happened."""


class Stored(NamedTuple):
    value: bytes = b""
    revision: int = 0  # 0 if the key is absent
    lease: int = 0


def _encode(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


class Etcd:
    """Keys are given without the exchange's prefix."""

    def __init__(self, home: Home, only_member: str = "") -> None:
        settings = home.settings.cluster
        self._members = (only_member or settings.etcd).split(",")
        self._prefix = f"{settings.key}/".encode()
        try:
            tls = ssl.create_default_context(cafile=home.path / settings.etcd_ca if settings.etcd_ca else None)
            if settings.etcd_certificate:
                tls.load_cert_chain(home.path / settings.etcd_certificate)
        except OSError as error:
            raise Refusal(f"cannot use cluster.etcd_ca or cluster.etcd_certificate: {error}") from None
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout(TIMEOUT_S)
        )

    async def aclose(self) -> None:
        await self._http.close()

    async def read(self, *keys: str) -> list[Stored]:
        """All as of one revision."""
        answer = await self._post("kv/txn", {"success": [{"request_range": {"key": self._key(key)}} for key in keys]})
        found = [response["response_range"].get("kvs", [{}])[0] for response in answer["responses"]]
        return [
            Stored(base64.b64decode(kv.get("value", "")), int(kv.get("mod_revision", 0)), int(kv.get("lease", 0)))
            for kv in found
        ]

    async def write(self, if_revisions: dict[str, int], values: dict[str, tuple[bytes, int]]) -> bool:
        """Puts each value with its lease (0 for none), unless one of the keys has changed."""
        compare = [
            {"key": self._key(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision}
            for key, revision in if_revisions.items()
        ]
        success = [
            {"request_put": {"key": self._key(key), "value": _encode(value), "lease": str(lease)}}
            for key, (value, lease) in values.items()
        ]
        return bool((await self._post("kv/txn", {"compare": compare, "success": success})).get("succeeded"))

    async def grant(self, ttl_s: int) -> int:
        return int((await self._post("lease/grant", {"TTL": ttl_s}))["ID"])

    async def keep_alive(self, lease: int) -> None:
        await self._post("lease/keepalive", {"ID": str(lease)})

    async def revoke(self, lease: int) -> None:
        await self._post("lease/revoke", {"ID": str(lease)})

    def _key(self, key: str) -> str:
        return _encode(self._prefix + key.encode())

    async def _post(self, path: str, body: dict[str, Any]) -> Any:
        cause = ""
        for member in list(self._members):
            try:
                async with self._http.post(f"{member}/v3/{path}", json=body) as response:
                    answer = await response.json(content_type=None)
                if response.ok and "error" not in answer:
                    return answer
                cause = str(answer)[:200]
                if response.status < 500:
                    break
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                cause = str(error) or "no answer"
            self._members.remove(member)
            self._members.append(member)
        raise EtcdError(f"etcd failed: {cause}")
