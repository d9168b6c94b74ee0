"""A small client of the web API, which shows each answer as it came."""

import hmac
import http.client
import itertools
import json
import time
from urllib.parse import urlencode

from gapless.config.fields import split_address

_microseconds = itertools.count()


def timestamp():
    """No two are the same, since two equal requests would be a replay."""
    return time.time_ns() // 10**6 * 1000 + next(_microseconds) % 1000


class Caller:
    def __init__(self, exchange, account, **key):
        made = exchange.api("POST", f"/v1/accounts/{account}/keys", {"kind": "web", **key})
        self.key, self.secret = made["key"], made["secret"]
        self.address = exchange.settings.web.listen
        self.connect = http.client.HTTPConnection

    def signature(self, text):
        return hmac.new(self.secret.encode(), text.encode(), "sha256").hexdigest()

    def signed(self, **given):
        form = urlencode({"timestamp": timestamp(), "recvWindow": 60_000} | given)
        return f"{form}&signature={self.signature(form)}"

    def message(self, request_id, method, **given):
        given |= {"apiKey": self.key, "timestamp": timestamp(), "recvWindow": 60_000}
        signature = self.signature("&".join(f"{name}={value}" for name, value in sorted(given.items())))
        return {"id": request_id, "method": method, "params": given | {"signature": signature}}

    def send(self, method, path, form):
        """The status and the answer. `headers` keeps the answer's."""
        connection = self.connect(*split_address(self.address), timeout=60)
        target, body = (f"/api/v3/{path}", form) if method == "POST" else (f"/api/v3/{path}?{form}", None)
        connection.request(method, target, body, {"X-MBX-APIKEY": self.key})
        response = connection.getresponse()
        answer, self.headers = json.load(response), response.headers
        connection.close()
        return response.status, answer

    def call(self, method, path, **given):
        return self.send(method, path, self.signed(**given))[1]

    def order(self, side, quantity, price=None, symbol="AAPL", **given):
        terms = {"type": "MARKET"} if price is None else {"type": "LIMIT", "timeInForce": "GTC", "price": price}
        terms |= {"symbol": symbol, "side": side, "quantity": quantity} | given
        return self.call("POST", "order", **{name: value for name, value in terms.items() if value is not None})

    def balance(self, asset):
        return next(
            (each["free"], each["locked"]) for each in self.call("GET", "account")["balances"] if each["asset"] == asset
        )
