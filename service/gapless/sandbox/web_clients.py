"""Settings that point ccxt and freqtrade at a sandbox."""

import json
from typing import Any

# ccxt sends a call to the real exchange if its address is left out, so every one is named.
HTTP_PATHS = {
    "api/v3": "public private",
    "api/v1": "v1",
    "sapi/v1": "sapi",
    **{f"sapi/v{version}": f"sapiV{version}" for version in (2, 3, 4)},
    **{f"{api}/v1": f"{api}Public {api}Private" for api in ("dapi", "eapi", "fapi")},
    **{f"fapi/v{version}": f"fapiPublicV{version} fapiPrivateV{version}" for version in (2, 3)},
    "dapi/v2": "dapiPrivateV2",
    "futures/data": "dapiData fapiData",
    "papi/v1": "papi",
    "papi/v2": "papiV2",
}
STREAMS = "spot", "margin", "linear", "inverse", "stock", "option", "optionMarket", "optionPrivate", "papi"
WEBSOCKET_APIS = "spot", "linear", "inverse"


def ccxt_urls(url: str) -> dict[str, Any]:
    sockets = url.replace("http", "ws", 1)
    streams = {
        **dict.fromkeys(STREAMS, f"{sockets}/ws"),
        "ws-api": dict.fromkeys(WEBSOCKET_APIS, f"{sockets}/ws-api/v3"),
    }
    calls = {name: f"{url}/{path}" for path, names in HTTP_PATHS.items() for name in names.split()}
    return {"api": {**calls, "ws": streams}}


def lines_to_paste(web: dict[str, Any], pairs: list[str]) -> str:
    """`web` is that part of the sandbox's JSON."""
    account, key = next(iter(web["keys"].items()))
    ccxt = {"apiKey": key["key"], "secret": key["secret"], "urls": web["ccxt_urls"]}
    freqtrade = {"name": "binance", **key, "pair_whitelist": pairs, "ccxt_config": {"urls": web["ccxt_urls"]}}
    return f"""
The web API is at {web["url"]}, and these lines trade as {account}. Ctrl-C ends the sandbox.

For ccxt, or ccxt.pro:

import ccxt
exchange = ccxt.binance({json.dumps(ccxt)})
print(exchange.fetch_ticker("{pairs[0]}"))

For freqtrade's config.json, with "dry_run": false and "stake_currency": "{pairs[0].partition("/")[2]}":

"exchange": {json.dumps(freqtrade)}
"""
