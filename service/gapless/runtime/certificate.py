"""The key and certificate that the roles share. They follow from the secret, so each host makes the same ones."""

from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

KEY_CONTEXT = b"gapless 1 link key"
NAME = "gapless"
# Valid for ever, so that no link depends on a clock.
FIRST_DAY = datetime(1970, 1, 1, tzinfo=UTC)
LAST_DAY = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def derive(secret: bytes) -> tuple[bytes, bytes]:
    """The self-signed certificate and its private key, in PEM."""
    key = Ed25519PrivateKey.from_private_bytes(HKDF(hashes.SHA256(), 32, None, KEY_CONTEXT).derive(secret))
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, NAME)])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, FIRST_DAY, LAST_DAY)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(NAME)]), False).sign(key, None)
    return certificate.public_bytes(Encoding.PEM), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
