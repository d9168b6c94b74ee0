"""The sandbox to load: that of a directory, or one elsewhere whose admin API and token are given."""

import re
import ssl
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from gapless.config.fields import is_encrypted
from gapless.config.home import ADMIN_TOKEN_FILE, Home
from gapless.errors import Refusal
from gapless.roles.admin.client import RemoteAdminClient, client_of, trusting
from gapless.tools.loadgen.plan import Plan

ACTOR = "loadgen"


class Target(NamedTuple):
    call: Callable[..., Any]  # the admin API
    token: str
    addresses: str  # of order entry, with commas
    tls: ssl.SSLContext | None
    partition_port_step: int


def in_directory(home: Home, plan: Plan) -> Target:
    settings, call = home.settings, client_of(home, ACTOR).call
    _sandbox(call)
    fix = settings.fix.listen if settings.fix.enabled else None
    trusted = plan.tls_authority or (settings.gateway.tls_certificate and home.path / settings.gateway.tls_certificate)
    return Target(
        call,
        home.credential(ADMIN_TOKEN_FILE),
        plan.address or _usual_address(plan, settings.gateway.listen, fix),
        trusting(trusted) if trusted else None,
        settings.partition_port_step,
    )


def remote(url: str, token: str, plan: Plan, authority: str, tls_name: str) -> Target:
    """`authority` and `tls_name` are for the admin API's certificate. No message repeats the URL or the token."""
    if not re.fullmatch(r"https?://[\w.-]+(:[1-9][0-9]{0,4})?/?", url, re.ASCII) or _port(url) is None:
        raise Refusal("the admin API's URL is like https://HOST:PORT, with no user, token or path in it")
    if not re.fullmatch(r"[!-~]+", token):
        raise Refusal("the token is empty, or is not one word of ASCII")
    host, is_secure = urlsplit(url).hostname, url.startswith("https")
    address = f"{host}:{_port(url)}"
    if not is_secure and is_encrypted(address):
        raise Refusal(f"the token goes to {address} only inside TLS; use https")
    call = RemoteAdminClient(address, token, ACTOR, trusting(authority or None) if is_secure else None, tls_name).call
    entry = _sandbox(call).get("order_entry")
    if entry is None:
        raise Refusal("that sandbox runs an earlier release, which must be loaded through its directory")
    fix = entry["fix_port"] and f"{host}:{entry['fix_port']}"
    addresses = plan.address or _usual_address(plan, f"{host}:{entry['port']}", fix)
    tls = trusting(plan.tls_authority or None) if plan.tls_authority or entry["tls"] else None
    return Target(call, token, addresses, tls, entry["partition_port_step"])


def _port(url: str) -> int | None:
    try:
        return urlsplit(url).port or (443 if url.startswith("https") else 80)
    except ValueError:
        return None


def _sandbox(call: Callable[..., Any]) -> Any:
    if not (venue := call("GET", "/v1/venue"))["sandbox"]:
        raise Refusal("this exchange is no sandbox, and the load generator creates money; see `init --sandbox`")
    return venue


def _usual_address(plan: Plan, ouch: str, fix: str | None) -> str:
    if not plan.fix:
        return ouch
    if fix is None:
        raise Refusal("this exchange has no FIX port; set fix.enabled in gapless.toml")
    return fix
