"""Relay calls through the 1.x Python SDK. ../relay_test.go describes the exchange."""

import json
import os
import sys
from typing import Any

import anyio
import httpx
from mcp import ClientSession, McpError, types
from mcp.client.streamable_http import streamable_http_client


async def send(session: ClientSession, method: str, params: dict[str, Any]) -> types.Result:
    match method:
        case "tools/list":
            return await session.list_tools(params=types.PaginatedRequestParams(**params))
        case "tools/call":
            return await session.call_tool(**params)
        case "prompts/list":
            return await session.list_prompts()
        case "prompts/get":
            return await session.get_prompt(**params)
        case "resources/list":
            return await session.list_resources()
        case "resources/templates/list":
            return await session.list_resource_templates()
        case "resources/read":
            return await session.read_resource(**params)
        case "completion/complete":
            return await session.complete(**params)
    raise ValueError(method)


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
            try:
                result = await send(session, **json.loads(line))
                print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)
            except McpError as error:
                print(json.dumps({"raised": str(error)}), flush=True)


anyio.run(relay, os.environ["MCPGATE_URL"], os.environ["MCPGATE_API_KEY"])
