"""A reverse proxy that serves one address under a path prefix, and nothing outside it."""

import contextlib
import select
import socket
import socketserver
import threading

from gapless.config.fields import split_address


@contextlib.contextmanager
def reverse_proxy(address, prefix):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.create_connection(split_address(address)) as origin:
                head = self.request.recv(1 << 16)
                if not head.startswith(f"GET {prefix}/".encode()):
                    return
                origin.sendall(head.replace(prefix.encode(), b"", 1).replace(b"keep-alive", b"close"))
                other = {origin: self.request, self.request: origin}
                while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}{prefix}"
        finally:
            server.shutdown()
