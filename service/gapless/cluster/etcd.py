"""The few calls of etcd's v3 JSON API that the election needs."""

import base64
import json
import ssl
from typing import Any, NamedTuple

import aiohttp

from gapless.config.home import Home
from gapless.errors import Refusal

TIMEOUT_S = 0.6
LOGIN_TIMEOUT_S = 3.0  # etcd checks a password with bcrypt
# gRPC's status codes
INVALID_ARGUMENT = 3
PERMISSION_DENIED = 7
UNAUTHENTICATED = 16


class EtcdError(Refusal):
    """No member answered, so a write may or may not have happened."""


class _RefusedError(Exception):
    def __init__(self, cause: str, status: int, code: int = 0) -> None:
        super().__init__(cause)
        self.status = status
        self.code = code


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
            if settings.etcd_ca:  # Python 3.13 would refuse an authority without keyUsage, as home-made ones often are
                tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if settings.etcd_certificate:
                tls.load_cert_chain(home.path / settings.etcd_certificate)
        except OSError as error:
            raise Refusal(f"cannot use cluster.etcd_ca or cluster.etcd_certificate: {error}") from None
        self._login = _login(home)
        self._token = ""
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls))

    async def aclose(self) -> None:
        await self._http.close()

    async def read(self, *keys: str) -> list[Stored]:
        """Reads all the keys at one revision."""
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

    async def grant(self, ttl_s: int) -> tuple[int, int]:
        """The lease, and the seconds that etcd granted."""
        answer = await self._post("lease/grant", {"TTL": ttl_s})
        return int(answer["ID"]), int(answer["TTL"])

    async def keep_alive(self, lease: int) -> None:
        await self._post("lease/keepalive", {"ID": str(lease)})

    async def revoke(self, lease: int) -> None:
        await self._post("lease/revoke", {"ID": str(lease)})

    def _key(self, key: str) -> str:
        return _encode(self._prefix + key.encode())

    async def _post(self, path: str, body: dict[str, Any]) -> Any:
        causes = []
        for member in list(self._members):
            try:
                return await self._post_to(member, path, body)
            except _RefusedError as error:
                causes.append(f"{member} says: {error}")
                if error.code in (INVALID_ARGUMENT, PERMISSION_DENIED, UNAUTHENTICATED):
                    causes[-1] += "; see cluster.etcd_user and cluster.etcd_password_file"
                if error.status < 500:
                    break
            except (aiohttp.ClientError, TimeoutError) as error:
                causes.append(f"{member}: {str(error) or 'no answer'}")
            if self._members[0] == member:
                self._members.append(self._members.pop(0))
        raise EtcdError(f"etcd failed: {'; '.join(causes)}")

    async def _post_to(self, member: str, path: str, body: dict[str, Any]) -> Any:
        if self._login is None or self._token:
            try:
                return await self._request(f"{member}/v3/{path}", body, self._token)
            except _RefusedError as error:
                # A token lapses with time, when etcd restarts, and when its users change.
                if self._login is None or error.code not in (INVALID_ARGUMENT, UNAUTHENTICATED):
                    raise
        answer = await self._request(f"{member}/v3/auth/authenticate", self._login, "", LOGIN_TIMEOUT_S)
        self._token = answer["token"]
        return await self._request(f"{member}/v3/{path}", body, self._token)

    async def _request(self, url: str, body: dict[str, Any], token: str, timeout_s: float = TIMEOUT_S) -> Any:
        headers = {"Authorization": token} if token else {}
        timeout = aiohttp.ClientTimeout(timeout_s)
        async with self._http.post(url, json=body, headers=headers, timeout=timeout, allow_redirects=False) as response:
            text = await response.text(errors="replace")
        try:
            answer = json.loads(text)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise _RefusedError(f"HTTP {response.status}, {' '.join(text.split())[:200]}", 500)
        if response.ok and "error" not in answer and ("header" in answer or "result" in answer):
            return answer
        raise _RefusedError(str(answer.get("message", answer))[:200], response.status, answer.get("code", 0))


def _login(home: Home) -> dict[str, str] | None:
    settings = home.settings.cluster
    if bool(settings.etcd_user) != bool(settings.etcd_password_file):
        raise Refusal("cluster.etcd_user and cluster.etcd_password_file go together; set both, or neither")
    if not settings.etcd_user:
        return None
    try:
        password = (home.path / settings.etcd_password_file).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, ValueError) as error:
        raise Refusal(f"cannot read cluster.etcd_password_file: {error}") from None
    return {"name": settings.etcd_user, "password": password}
