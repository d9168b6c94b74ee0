"""Calls the admin API."""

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


def trusting(trusted: Path | str | None) -> ssl.SSLContext:
    """With no file, the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=trusted)
    except OSError as error:
        raise Refusal(f"cannot read the certificate {trusted}: {error}") from None
    # The server's own certificate is enough to trust, whoever signed it.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the default from Python 3.13 refuses home-made authorities
    return context


class RemoteAdminClient:
    """Each call has its own connection, so any thread may make it."""

    connect_timeout_s = 30.0

    def __init__(
        self, address: str, token: str, actor: str = "", tls: ssl.SSLContext | None = None, tls_name: str = ""
    ) -> None:
        self.address = address
        self._given_tls = tls
        self._tls_name = tls_name
        self._headers = {"Authorization": f"Bearer {token}"}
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

    def _choose_tls(self) -> tuple[ssl.SSLContext | None, str]:
        """With the advice for a certificate that it does not trust."""
        return self._given_tls, "see --admin-authority and --admin-name"

    def _connect(self) -> socket.socket:
        (host, port), (tls, advice) = reach(self.address), self._choose_tls()
        try:
            plain = socket.create_connection((host, port), self.connect_timeout_s)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return plain if tls is None else tls.wrap_socket(plain, server_hostname=self._tls_name or host)
        except ssl.SSLCertVerificationError as error:
            raise Refusal(
                f"the certificate of the admin API at {self.address} is not trusted: {error.verify_message}; {advice}"
            ) from None
        except OSError as error:
            raise UnavailableError(
                f"cannot reach the admin API at {self.address}: {error}; is the exchange up?"
            ) from None


class AdminClient(RemoteAdminClient):
    """Takes the address, the token and the certificates from the exchange's directory."""

    def __init__(self, home: Home, actor: str = "", token_file: str = ADMIN_TOKEN_FILE) -> None:
        self._home = home
        self._settings = settings = home.settings.admin
        super().__init__(settings.listen, home.credential(token_file), actor, tls_name=settings.tls_name)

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

    def _choose_tls(self) -> tuple[ssl.SSLContext | None, str]:
        advice = "see admin.tls_authority in gapless.toml, and "
        if self._settings.tls_certificate or self._settings.tls_authority:
            return self._tls, advice + "admin.tls_name"
        return self._tls_of_roles() if is_encrypted(self.address) else None, advice + "this host's `secret`"


def client_of(home: Home, actor: str = "", token_file: str = ADMIN_TOKEN_FILE) -> AdminClient:
    """In a cluster, one that follows the leader."""
    if not home.settings.cluster.etcd:
        return AdminClient(home, actor, token_file)
    from gapless.roles.admin.leader import LeaderClient

    return LeaderClient(home, actor, token_file)
