"""Calls the admin API of the exchange in a directory."""

import contextlib
import http.client
import json
import socket
import ssl
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gapless.config.fields import is_encrypted, reach
from gapless.config.home import ADMIN_TOKEN_FILE, Home
from gapless.errors import Refusal
from gapless.roles.admin.errors import UnavailableError, UnknownOutcomeError, refusal_with
from gapless.runtime import link_tls

ACTOR_HEADER = "Gapless-Actor"
TIMEOUT_S = 60
FILE_TIMEOUT_S = 600


def trusting(trusted: Path | str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=trusted)
    except OSError as error:
        raise Refusal(f"cannot read the certificate {trusted}: {error}") from None
    # The server's own certificate is enough to trust, whoever signed it.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the default from Python 3.13 refuses home-made authorities
    return context


class AdminClient:
    """Each call has its own connection, so any thread may make it."""

    connect_timeout_s = 30.0

    def __init__(self, home: Home, actor: str = "", token_file: str = ADMIN_TOKEN_FILE) -> None:
        self.address = home.settings.admin.listen
        self._home = home
        self._settings = home.settings.admin
        self._headers = {"Authorization": f"Bearer {home.credential(token_file)}"}
        if actor:
            self._headers[ACTOR_HEADER] = quote(actor, errors="replace")

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """A body of bytes is CSV, any other is sent as JSON. Raises a Refusal with the exchange's reason."""
        is_file = isinstance(body, bytes)
        headers = self._headers | {"Content-Type": "text/csv" if is_file else "application/json"}
        with contextlib.closing(http.client.HTTPConnection(*reach(self.address))) as connection:
            connection.sock = self._connect()
            connection.sock.settimeout(FILE_TIMEOUT_S if is_file else TIMEOUT_S)
            try:
                connection.request(method, path, body if is_file or body is None else json.dumps(body), headers)
                response = connection.getresponse()
                answer = json.load(response)
            except (OSError, http.client.HTTPException, ValueError) as error:
                cause = f"the admin API at {self.address} did not answer: {error}"
                if method == "GET":
                    raise UnavailableError(cause) from None
                raise UnknownOutcomeError(f"{cause}; the change may or may not take effect") from None
        if response.status >= 400:
            raise refusal_with(response.status, answer["error"])
        return answer

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return trusting(self._home.path / (self._settings.tls_authority or self._settings.tls_certificate))

    def _tls_of_roles(self) -> ssl.SSLContext:
        try:
            return link_tls.context(self._home.secret, is_server=False)
        except Refusal as refusal:
            raise Refusal(
                f"the token goes to {self.address} only inside TLS. Without the secret, set admin.tls_authority to "
                f'the link.crt that `gapless certificate` writes, and admin.tls_name = "gapless" ({refusal})'
            ) from None

    def _connect(self) -> socket.socket:
        settings = self._settings
        host, port = reach(self.address)
        has_certificate = settings.tls_certificate or settings.tls_authority
        tls = self._tls if has_certificate else None
        if tls is None and is_encrypted(self.address):
            tls = self._tls_of_roles()
        try:
            plain = socket.create_connection((host, port), self.connect_timeout_s)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return plain if tls is None else tls.wrap_socket(plain, server_hostname=settings.tls_name or host)
        except ssl.SSLCertVerificationError as error:
            suspects = "admin.tls_name" if has_certificate else "this host's `secret`"
            raise Refusal(
                f"the certificate of the admin API at {self.address} is not trusted: {error.verify_message}; "
                f"see admin.tls_authority in gapless.toml, and {suspects}"
            ) from None
        except OSError as error:
            raise UnavailableError(
                f"cannot reach the admin API at {self.address}: {error}; is the exchange up?"
            ) from None


def client_of(home: Home, actor: str = "", token_file: str = ADMIN_TOKEN_FILE) -> AdminClient:
    """In a cluster, one that follows the leader."""
    if not home.settings.cluster.etcd:
        return AdminClient(home, actor, token_file)
    from gapless.roles.admin.leader import LeaderClient

    return LeaderClient(home, actor, token_file)
