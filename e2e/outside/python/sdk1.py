"""Relay calls through the 1.x Python SDK. ../relay_test.go describes the exchange."""

import json
import os
import sys

import anyio
import httpx
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client


async def relay(url: str, key: str) -> None:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with (
        httpx.AsyncClient(headers=headers) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(read, write) as session,
    ):
        version = (await session.initialize()).protocolVersion
        tools = [tool.name for tool in (await session.list_tools()).tools]
        print(json.dumps({"version": version, "tools": tools}), flush=True)
        async for line in anyio.wrap_file(sys.stdin):
            result = await session.call_tool(**json.loads(line))
            print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)


anyio.run(relay, os.environ["KENWEA_MCP_URL"], os.environ["KENWEA_API_KEY"])
