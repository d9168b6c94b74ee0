from typing import Annotated

from gapless.config.fields import Section, address, doc


class AdminSettings(Section, frozen=True):
    """The operator's HTTP API."""

    listen: Annotated[str, address("where it listens")] = "127.0.0.1:17005"
    tls_certificate: Annotated[str, doc("a PEM certificate chain, which turns TLS on")] = ""
    tls_key: Annotated[str, doc("the certificate's private key, unless its file holds it")] = ""


class AssetSettings(Section, frozen=True):
    name: Annotated[str, doc("up to 8 capitals and digits")]
    decimals: Annotated[int, doc("of the smallest unit", ge=0, le=12)]


class InstrumentSettings(Section, frozen=True):
    symbol: Annotated[str, doc("up to 8 capitals and digits")]
    base: Annotated[str, doc("the asset that is bought and sold")]
    quote: Annotated[str, doc("the asset that pays for it")]
    tick: Annotated[str, doc('the price step, as a decimal in quotes such as "0.01"')] = "0.01"
    lot: Annotated[str, doc('how much of the base asset a quantity of 1 is, as a decimal in quotes such as "1"')] = "1"
