"""Mutual TLS between roles. Each end shows the certificate that follows from the secret, and trusts no other."""

import contextlib
import functools
import os
import ssl
from collections.abc import Iterator


@functools.cache
def context(secret: bytes, is_server: bool, is_mutual: bool = True) -> ssl.SSLContext:
    from gapless.runtime.certificate import derive  # slow to import, and of no use on loopback

    certificate, key = derive(secret)
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    made.minimum_version = ssl.TLSVersion.TLSv1_3
    made.verify_mode = ssl.CERT_NONE if is_server and not is_mutual else ssl.CERT_REQUIRED
    made.check_hostname = False  # all hosts share the one certificate
    made.load_verify_locations(cadata=certificate.decode())
    with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
        made.load_cert_chain(certificate_path, key_path)
    if is_server:
        made.num_tickets = 0
    return made


@contextlib.contextmanager
def _as_path(data: bytes) -> Iterator[str]:
    """`ssl` takes a key only from a file. A pipe keeps it off the disk."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(data)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
