"""The staff API of docs/two-teams.md. It trusts whoever can reach it.

Usage: python3 hr.py [PORT]
"""

import json
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Employee:
    id: int
    team: str
    ssn: str


def hire(n: int) -> Employee:
    return Employee(n, "people" if n % 100 == 0 else "support", f"123-45-{n:04}")


STAFF = {f"/employees/{n}": hire(n) for n in range(1, 5001)}


class Staff(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/employees":
            query = parse_qs(url.query)
            team = query.get("team", [""])[0]
            limit = int(query["limit"][0]) if "limit" in query else None
            found = [asdict(e) for e in STAFF.values() if team in ("", e.team)]
            self.reply(200, found[:limit])
        else:
            self.reply_with(STAFF.get(url.path))

    def do_DELETE(self) -> None:
        self.reply_with(STAFF.pop(self.path, None))

    def reply_with(self, employee: Employee | None) -> None:
        if employee is None:
            self.reply(404, {"message": "no such employee"})
        else:
            self.reply(200, asdict(employee))

    def reply(self, status: int, value: object) -> None:
        body = json.dumps(value, separators=(",", ":")).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    with ThreadingHTTPServer(("127.0.0.1", port), Staff) as server:
        print(f"Staff API: http://127.0.0.1:{server.server_port}", flush=True)
        with suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
