"""Relay calls through the 2.x Python SDK. ../relay_test.go describes the exchange.

The first argument is the SDK's connection mode: auto, which is its default, or legacy.
With a second, sign-in, the key is only typed into the host's consent page.
"""

import json
import os
import sys
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult, Result


def http_client(key: str) -> httpx2.AsyncClient:
    if "sign-in" not in sys.argv:
        return httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"} if key else {})

    async def consent(start: str) -> None:
        async with httpx2.AsyncClient(follow_redirects=True) as browser:
            page = await browser.get(start)
            await browser.post(page.url, data={"key": key})

    return httpx2.AsyncClient(auth=BrowserAuth("outside-check", open_url=consent))


async def answer(context: object, params: object) -> ElicitResult:
    return ElicitResult(action="accept", content={"name": "Ada"})


async def send(client: Client, method: str, params: dict[str, Any]) -> Result:
    match method:
        case "tools/list":
            return await client.list_tools(**params)
        case "tools/call":
            return await client.call_tool(**params)
        case "prompts/list":
            return await client.list_prompts()
        case "prompts/get":
            return await client.get_prompt(**params)
        case "resources/list":
            return await client.list_resources()
        case "resources/templates/list":
            return await client.list_resource_templates()
        case "resources/read":
            return await client.read_resource(**params)
        case "completion/complete":
            return await client.complete(**params)
    raise ValueError(method)


async def relay(url: str, key: str, mode: str) -> None:
    async with (
        http_client(key) as http,
        Client(
            streamable_http_client(url, http_client=http), mode=mode, elicitation_callback=answer
        ) as client,
    ):
        tools = [tool.name for tool in (await client.list_tools()).tools]
        print(json.dumps({"version": client.protocol_version, "tools": tools}), flush=True)
        async for line in anyio.wrap_file(sys.stdin):
            try:
                result = await send(client, **json.loads(line))
                print(result.model_dump_json(by_alias=True, exclude_none=True), flush=True)
            except MCPError as error:
                print(json.dumps({"raised": str(error)}), flush=True)


anyio.run(relay, os.environ["MCPGATE_URL"], os.environ["MCPGATE_API_KEY"], sys.argv[1])
