"""The MCP server of docs/two-teams.md: a wiki on standard input and output.

It lists the tools in wiki.json, in the current folder, so that the reader can change them.
"""

import json
import sys
from pathlib import Path
from typing import TypedDict

PAGES = {"holidays": "Everyone has 25 days."}


class Params(TypedDict, total=False):
    name: str
    arguments: dict[str, str]


def call(name: str, arguments: dict[str, str]) -> object:
    if name == "edit_page":
        PAGES[arguments["title"]] = arguments["text"]
    page = {"title": arguments["title"], "text": PAGES.get(arguments["title"], "")}
    return {"content": [{"type": "text", "text": json.dumps(page)}]}


def answer(method: str, params: Params) -> dict[str, object]:
    match method:
        case "initialize":
            server = {"name": "wiki", "version": "1"}
            return {
                "result": {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": server,
                }
            }
        case "tools/list":
            return {"result": {"tools": json.loads(Path("wiki.json").read_text())}}
        case "tools/call":
            return {"result": call(params["name"], params["arguments"])}
    return {"error": {"code": -32601, "message": "no such method"}}


def main() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            response = answer(request["method"], request.get("params", {}))
            print(
                json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}),
                flush=True,
            )


if __name__ == "__main__":
    main()
