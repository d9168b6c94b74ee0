import argparse
import asyncio
import json
import os
import ssl
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from gapless.cli.password import read_password
from gapless.config.fields import reach
from gapless.config.home import Home
from gapless.domain import keys
from gapless.errors import Refusal
from gapless_protocol import codes
from gapless_protocol.client import Client, ClientError, Options, Order, RejectedError, options
from gapless_protocol.client.orders import price_text

PASSWORD_VARIABLE = "GAPLESS_PASSWORD"
ORDER_FIELDS = (
    *("ref", "partition", "side", "symbol", "quantity", "price", "status", "reason"),
    *("filled", "remaining", "average_price", "fee", "client_id", "lifelong_id", "tax"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"The password comes from --password-stdin, else from {PASSWORD_VARIABLE}, else from a prompt."
    parser.add_argument("venue", metavar="DIR|HOST:PORT", help="an exchange's directory, or order ports, with commas")
    parser.add_argument("account", metavar="ACCOUNT")
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
    common.add_argument("--tls", action="store_true", help="use TLS, trusting the system's authorities")
    common.add_argument("--ca", type=Path, metavar="FILE", help="use TLS, trusting this PEM certificate")
    common.add_argument("--timeout", type=float, default=5, metavar="SECONDS", help="for an outage (default: 5)")
    common.add_argument("--json", action="store_true", help="print one JSON object a line")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for side in ("buy", "sell"):
        _configure_order(actions.add_parser(side, parents=[common], help="SYMBOL QUANTITY PRICE|market"))
    cancel = actions.add_parser("cancel", parents=[common], help="REF|id:N|all")
    cancel.add_argument("ref", metavar="REF|id:N|all", help="as `list` names it; N is a lifelong id")
    actions.add_parser("list", parents=[common], help="the open orders of all the account's keys")
    actions.add_parser("balances", parents=[common], help="what the account has")


def _configure_order(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("symbol", metavar="SYMBOL")
    add("quantity", metavar="QUANTITY")
    add("price", metavar="PRICE|market")
    add("--time-in-force", choices=options.TIMES_IN_FORCE)
    add("--expire-after", dest="expire_after_s", type=int, metavar="SECONDS")
    add("--stop", metavar="PRICE", help="wait until a trade reaches this price")
    add("--show", metavar="QUANTITY", help="an iceberg that shows this much")
    add("--min-quantity", metavar="QUANTITY")
    add("--for-amount", action="store_true", help="QUANTITY is money, the most that a market order trades")
    add("--hidden", action="store_true", default=None)
    add("--post-only", action="store_true", default=None)
    add("--auction", choices=options.AUCTIONS)
    add("--self-trade", choices=options.SELF_TRADE)
    add("--client-id", default="")
    add("--wait", action="store_true", help="stay until the order is filled or canceled")


def run(arguments: argparse.Namespace) -> None:
    try:
        asyncio.run(_act(_client(arguments), arguments))
    except RejectedError as error:
        raise Refusal(f"rejected: {error.reason}") from None
    except (ClientError, ValueError) as error:
        raise Refusal(str(error)) from None


def _client(arguments: argparse.Namespace) -> Client:
    address, trusted = arguments.venue, arguments.ca
    if Path(address).is_dir() or ":" not in address:
        home = Home(Path(address))
        gateway = home.settings.gateway
        address = "{}:{}".format(*reach(gateway.listen))
        trusted = trusted or (home.path / gateway.tls_certificate if gateway.tls_certificate else None)
    try:
        tls = ssl.create_default_context(cafile=trusted) if trusted else arguments.tls
    except OSError as error:
        raise Refusal(f"cannot use the certificate {trusted}: {error}") from None
    return Client(
        address,
        arguments.account,
        _password(arguments),
        tls=tls,
        history=False,
        side_session=True,
        timeout_s=arguments.timeout,
        patience_s=arguments.timeout,
        max_queue_s=arguments.timeout,
    )


def _password(arguments: argparse.Namespace) -> str:
    if PASSWORD_VARIABLE in os.environ and not arguments.password_stdin:
        return os.environ[PASSWORD_VARIABLE]
    return read_password(arguments.password_stdin)


async def _act(client: Client, arguments: argparse.Namespace) -> None:
    async with client:
        if arguments.action == "balances":
            for asset, balance in (await client.balances()).items():
                text = f"{asset}: {balance.total:f}, of which {balance.held:f} held and {balance.available:f} available"
                print(_json({"asset": asset, **balance._asdict()}) if arguments.json else text)
        elif arguments.action == "list":
            last_refs = client.last_refs
            for order in await client.account_orders():
                _print(order, _name(order, last_refs), arguments.json)
        elif arguments.action == "cancel":
            await _cancel(client, arguments)
        else:
            await _place(client, arguments)


async def _cancel(client: Client, arguments: argparse.Namespace) -> None:
    if arguments.ref == "all":
        await client.cancel_all()
        return
    last_refs = client.last_refs
    orders = await client.account_orders()
    order = next((each for each in orders if arguments.ref in (_name(each, last_refs), _id_name(each))), None)
    if order is None:
        raise Refusal(f"{client.username} has no open order {arguments.ref}; `list` shows their numbers")
    await client.cancel_by_id(order.lifelong_id)
    order.status, order.reason, order.open_lots = "canceled", "user", 0
    _print(order, _name(order, last_refs), arguments.json)


async def _place(client: Client, arguments: argparse.Namespace) -> None:
    given = {name: value for name in Options.__annotations__ if (value := getattr(arguments, name, None)) is not None}
    price = None if arguments.price.lower() == "market" else arguments.price
    if arguments.for_amount and price is not None:
        raise Refusal("--for-amount is for a market order, so give `market` as the price")
    terms, how = (arguments.symbol.upper(), arguments.action, arguments.quantity), cast(Options, given)
    try:
        if arguments.for_amount:
            order = await client.place_for_amount(*terms, arguments.client_id, **how)
        else:
            order = await client.place(*terms, price, arguments.client_id, **how)
        await (client.until_done(order) if arguments.wait else client.sync())
    except RejectedError:
        raise
    except ClientError as error:
        raise Refusal(f"{error}; the order may have been placed, so check with `list` and `balances`") from None
    _print(order, _ref_name(order), arguments.json)


def _print(order: Order, name: str, as_json: bool) -> None:
    if as_json:
        fields = {field: getattr(order, field) for field in ORDER_FIELDS} | {"name": name}
        print(_json(fields | {"fee": None, "tax": None} if order.has_unheard_fills else fields))
        return
    state = [f"{order.status} ({order.reason})" if order.reason else order.status]
    if order.average_price is not None:
        state.append(f"{order.filled:f} traded at {Decimal(f'{order.average_price:.10g}'):f}")
    if order.fee:
        state.append(f"fee {order.fee:f} {order.instrument.quote}")
    if order.tax:
        state.append(f"tax {order.tax:f} {order.instrument.quote}")
    terms = f"{order.side} {order.quantity:f} {order.symbol} at {price_text(order.price)}"
    print(f"order {name}: {terms}: {', '.join(state)}")


def _name(order: Order, last_refs: dict[int, int]) -> str:
    """Each key numbers its own orders. A number that this command has given out never names a program's order."""
    is_unique = order.ref > last_refs[order.partition] and order.key == keys.OWN_LOGIN
    if is_unique or order.key == keys.SIDE_SESSION or order.ref >= codes.FIRST_CARRIED_REF:
        return _ref_name(order)
    return _id_name(order)


def _id_name(order: Order) -> str:
    return f"id:{order.lifelong_id}"


def _ref_name(order: Order) -> str:
    return f"{order.ref}@{order.partition}" if order.partition else str(order.ref)


def _json(fields: dict[str, Any]) -> str:
    return json.dumps({name: f"{value:f}" if isinstance(value, Decimal) else value for name, value in fields.items()})
