"""What a run is to do. Each field is an option of `gapless loadgen`."""

from typing import Annotated

from gapless.config.fields import Section, doc
from gapless.domain import limits

MAX_IN_FLIGHT = 1_000_000
DEFAULT_SECONDS = 10
ADDRESSES = r"^(([A-Za-z0-9._-]+|shm(\+poll)?:[^,\x00]+):[1-9][0-9]{0,4}(,(?=.)|\Z))*\Z"


class Plan(Section, frozen=True, kw_only=True):
    seconds: Annotated[
        float, doc(f"how long to send; {DEFAULT_SECONDS} unless --orders or --lobster ends the run", ge=0, le=10**7)
    ] = 0
    orders: Annotated[int, doc("how many orders and cancels to send", ge=0, le=10**12)] = 0
    window: Annotated[int, doc("requests kept in flight, over all connections", ge=1, le=MAX_IN_FLIGHT)] = 4_096
    rate: Annotated[float, doc("requests a second, in place of a window", ge=0, le=10**8)] = 0
    sleep: Annotated[bool, doc("at a rate, sleep between requests: frees a core, and adds up to 1 ms")] = False
    connections: Annotated[int, doc("to each partition, each with an account of its own", ge=1, le=9_999)] = 2
    symbols: Annotated[str, doc("the instruments to trade, such as AAPL,MSFT; else each partition's first")] = ""
    instruments: Annotated[
        int, doc("trade this many instruments of its own, listing them if need be", ge=0, le=limits.MAX_INSTRUMENTS)
    ] = 0
    wide: Annotated[bool, doc("give those instruments assets with 18 decimals")] = False
    resting: Annotated[int, doc("orders kept in the books", ge=0, le=limits.MAX_OPEN_ORDERS)] = 5_000
    seed: Annotated[int, doc("of the synthetic flow", ge=0, le=10**18)] = 1
    lobster: Annotated[str, doc("a LOBSTER message file, to send in place of synthetic flow")] = ""
    fix: Annotated[bool, doc("speak FIX in place of OUCH")] = False
    prefix: Annotated[
        str,
        doc(
            "of its accounts' names, 1 or 2 capitals, if not LG (LF for FIX); runs at the same time need their own",
            pattern=r"^[A-Z]{0,2}\Z",
        ),
    ] = ""
    address: Annotated[
        str,
        doc("order entry, if not the directory's: HOST:PORT, shm:DIR:PORT, or several with commas", pattern=ADDRESSES),
    ] = ""
    tls_authority: Annotated[str, doc("use TLS and trust this PEM file; else gateway.tls_certificate, if set")] = ""
    tls_name: Annotated[str, doc("the name expected in the certificate, if not the address's host")] = ""
    reconnect: Annotated[bool, doc("after a disconnect, resume and send again what is unanswered")] = False
    timeout: Annotated[float, doc("seconds without an answer after which the run fails", gt=0, le=3_600)] = 30

    def __post_init__(self) -> None:
        if self.instruments and self.symbols:
            raise ValueError("give --symbols or --instruments, not both")
        if self.wide and not self.instruments:
            raise ValueError("--wide is for its own instruments; give --instruments too")
        if self.lobster and (self.instruments > 1 or "," in self.symbols):
            raise ValueError("a LOBSTER file is for one instrument")
        if self.fix and (self.lobster or self.reconnect):
            raise ValueError("--lobster and --reconnect need OUCH; leave out --fix")
        if 0 < self.rate < 0.001:
            raise ValueError("--rate is below 0.001 a second")

    def own_prefix(self) -> str:
        """An account that has had a FIX key gets longer reports, which would slow a later run of OUCH."""
        return self.prefix or ("LF" if self.fix else "LG")

    def duration_s(self) -> float:
        return self.seconds or (float("inf") if self.orders or self.lobster else DEFAULT_SECONDS)
