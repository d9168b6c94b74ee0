"""The floor for the web API: aiohttp checks the same signature and answers, with no exchange behind it."""

import hmac
import sys
from urllib.parse import parse_qsl

import msgspec
import uvloop
from aiohttp import web


def application(secret):
    def accept(given, signed, signature):
        if not hmac.compare_digest(hmac.digest(secret, signed, "sha256").hex(), signature):
            raise web.HTTPUnauthorized
        terms = {name: given[name] for name in ("symbol", "side", "type", "price", "timeInForce")}
        return terms | {"orderId": 1, "origQty": given["quantity"], "status": "NEW", "fills": []}

    async def post(request):
        signed, _, signature = (await request.read()).rpartition(b"&signature=")
        order = accept(dict(parse_qsl(signed.decode())), signed, signature.decode())
        return web.Response(body=msgspec.json.encode(order), content_type="application/json")

    async def messages(request):
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)
        async for message in socket:
            asked = msgspec.json.decode(message.data)
            given = asked["params"]
            signature = given.pop("signature")
            order = accept(given, "&".join(f"{name}={given[name]}" for name in sorted(given)).encode(), signature)
            answer = msgspec.json.encode({"id": asked["id"], "status": 200, "result": order})
            await socket.send_frame(answer, web.WSMsgType.TEXT)
        return socket

    app = web.Application()
    app.add_routes([web.post("/api/v3/order", post), web.get("/ws-api/v3", messages)])
    return app


if __name__ == "__main__":
    app = application(sys.stdin.readline().strip().encode())
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
