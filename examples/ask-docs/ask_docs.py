"""The tool. It finds the passages that answer a question, and the model that called it reads them."""

from __future__ import annotations

from typing import Any

import mcphost


def main(args: dict[str, Any]) -> dict[str, Any]:
    found = mcphost.docs.search(args["query"], k=args.get("k", 5))
    passages = [
        {"citation": f"{result['name']}:{result['offset']}", "text": result["text"]}
        for result in found["results"]
    ]
    return {"found": bool(passages), "passages": passages, "index_mode": found["index"]["mode"]}
