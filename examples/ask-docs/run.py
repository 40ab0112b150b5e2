"""Stores a folder's documents on the host, publishes ask_docs, and asks it questions."""

from __future__ import annotations

import argparse
import base64
import codecs
import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

SUFFIXES = {".txt", ".md", ".json", ".csv"}
MAX_BYTES = 2 << 20


class Refused(Exception):
    """A tool has answered with an error."""


def call(url: str, key: str | None, tool: str, /, **arguments: object) -> Any:
    params = {"name": tool, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            reply = json.load(response)
    except urllib.error.HTTPError as error:
        sys.exit(f"{tool}: {error.read().decode()}")
    except OSError as error:
        sys.exit(f"{url}: {error}; is `mcpgate run --host` running there?")
    if "error" in reply:
        sys.exit(f"{tool}: {reply['error']['message']}")
    text = reply["result"]["content"][0]["text"]
    if reply["result"].get("isError"):
        raise Refused(f"{tool}: {text}")
    return json.loads(text)


def is_unicode(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return True


def store(url: str, key: str | None, name: str, file: Path, charset: str) -> None:
    if file.stat().st_size > MAX_BYTES:
        print(f"Skipping {name}, which is over 2 MiB")
        return
    content = file.read_bytes()
    mime = "application/octet-stream"  # so the name's ending says which
    if is_unicode(content):
        print(f"Storing {name}")
    else:
        print(f"Storing {name} as {charset}, since it is not UTF-8; --charset names another")
        mime += f"; charset={charset}"
    encoded = base64.b64encode(content).decode()
    call(url, key, "host.docs.put", name=name, content_base64=encoded, mime=mime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8083/mcp")
    parser.add_argument("--charset", default="windows-1252", help="of files that are not UTF-8")
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", nargs="*")
    args = parser.parse_args()
    files = sorted(
        f for f in args.folder.rglob("*") if f.suffix.lower() in SUFFIXES and f.is_file()
    )
    if not files:
        sys.exit(f"{args.folder} has no file that ends in {', '.join(sorted(SUFFIXES))}")

    key = os.environ.get("MCPHOST_KEY")
    if not key:
        key = call(args.url, None, "signup", name="ask-docs")["key"]
        print(f"To use this tenant again: export MCPHOST_KEY={key}")

    for file in files:
        name = file.relative_to(args.folder).as_posix()
        try:
            store(args.url, key, name, file, args.charset)
        except (Refused, OSError) as error:
            print(f"Skipping {name}: {error}")

    spec = {
        "description": "Finds passages that answer a question. Cite those that you use.",
        "source": Path(__file__).with_name("ask_docs.py").read_text(encoding="utf-8"),
    }
    call(args.url, key, "host.tool.publish", name="ask_docs", kind="python", spec=spec)

    for question in args.questions:
        query = {"query": question, "k": 1}
        answer = call(args.url, key, "host.tool.call", name="ask_docs", args=query)
        print(f"\n{question}")
        for passage in answer["passages"]:
            print(f"[{passage['citation']}]\n{passage['text']}")
        if not answer["found"]:
            print("No passage has any of those words.")


if __name__ == "__main__":
    try:
        main()
    except Refused as refusal:
        sys.exit(str(refusal))
