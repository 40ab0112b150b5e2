"""Relay calls through the 2.x Python SDK. ../relay_test.go describes the exchange.

The one argument is the SDK's connection mode: auto, which is its default, or legacy.
"""

import json
import os
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def relay(url: str, key: str, mode: str) -> None:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with (
        httpx2.AsyncClient(headers=headers) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        print(json.dumps({"version": client.protocol_version, "tools": tools}), flush=True)
        async for line in anyio.wrap_file(sys.stdin):
            result = await client.call_tool(**json.loads(line))
            print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)


anyio.run(relay, os.environ["KENWEA_MCP_URL"], os.environ["KENWEA_API_KEY"], sys.argv[1])
