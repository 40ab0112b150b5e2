"""The shop API of docs/tutorial.md. It knows nothing of MCP or idempotency keys.

Usage: python3 api.py [PORT]
"""

import json
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit


@dataclass
class Product:
    id: str
    name: str
    stock: int


USERS = {
    "Bearer alice-key": {"id": "alice", "role": "customer"},
    "Bearer bob-key": {"id": "bob", "role": "wholesale"},
}
PRODUCTS = [Product("p1", "green tea", 100), Product("p2", "coffee", 100)]
ORDER_IDS = count(1)


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        user = USERS.get(self.headers.get("Authorization", ""))
        url = urlsplit(self.path)
        if user is None:
            self.reply(401, {"message": "unknown key"})
        elif url.path == "/me":
            self.reply(200, user)
        elif url.path == "/products":
            text = parse_qs(url.query).get("q", [""])[0]
            self.reply(200, [asdict(p) for p in PRODUCTS if text in p.name])
        else:
            self.reply(404, {"message": "no such route"})

    def do_POST(self) -> None:
        user = USERS.get(self.headers.get("Authorization", ""))
        product = {f"/products/{p.id}/orders": p for p in PRODUCTS}.get(self.path)
        quantity = self.read_quantity()
        if user is None:
            self.reply(401, {"message": "unknown key"})
        elif product is None:
            self.reply(404, {"message": "no such product"})
        elif quantity < 1:
            self.reply(400, {"message": "quantity must be a positive integer"})
        elif quantity > product.stock:
            self.reply(409, {"message": "not enough in stock"})
        else:
            product.stock -= quantity
            self.reply(201, {"order": next(ORDER_IDS), "buyer": user["id"]})

    def read_quantity(self) -> int:
        """Return the quantity in the request's body, or 0 if it has none."""
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
            return int(json.loads(body)["quantity"])
        except (KeyError, TypeError, ValueError):
            return 0

    def reply(self, status: int, value: object) -> None:
        body = json.dumps(value, separators=(",", ":")).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with ThreadingHTTPServer(("127.0.0.1", port), Shop) as server:
        print(f"Shop API: http://127.0.0.1:{server.server_port}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
