import pytest

from gapless.config.settings import Settings
from gapless.runtime.origins import OriginPolicy

LOCAL, PROXIED = Settings(), Settings(http_hosts="venue.example, Desk.example")
OPEN, OPEN_NAMED = Settings(bind="0.0.0.0"), Settings(bind="0.0.0.0", http_hosts="localhost")


@pytest.mark.parametrize(
    ("settings", "host", "origin", "refused"),
    [
        (LOCAL, "127.0.0.1:17080", None, ""),
        (LOCAL, None, None, ""),
        (LOCAL, "LOCALHOST:8000", "http://localhost:3000", ""),
        (LOCAL, "[::1]:17080", "http://[::1]:17080", ""),
        (LOCAL, "other.example:17080", None, "Host"),
        (LOCAL, "127.0.0.1.other.example", None, "Host"),
        (LOCAL, "192.0.2.1", None, "Host"),
        (LOCAL, "[", None, "Host"),
        (LOCAL, "127.0.0.1:17080", "https://other.example", "Origin"),
        (LOCAL, "127.0.0.1:17080", "null", "Origin"),
        (PROXIED, "venue.example", "https://desk.example:8443", ""),
        (PROXIED, "venue.example", "https://other.example", "Origin"),
        (OPEN, "other.example", "https://third.example", ""),
        (OPEN_NAMED, "192.0.2.1:17080", "http://192.0.2.1:17080", ""),
        (OPEN_NAMED, "192.0.2.1:17080", "http://192.0.2.2", "Origin"),
        (OPEN_NAMED, "other.example", None, "Host"),
    ],
)
def test_only_this_host_and_the_named_sites_are_answered(settings, host, origin, refused):
    refusal = OriginPolicy(settings, "127.0.0.1:17080").refusal(host, origin)
    assert refusal.startswith(f"the {refused} header") if refused else not refusal
