"""Relay calls through the 1.x Python SDK. ../relay_test.go describes the exchange.

With the argument sign-in, the key is only typed into the host's consent page.
"""

import json
import os
import sys
from typing import Any

import anyio
import httpx
from mcp import ClientSession, McpError, types
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken


class Person:
    """What the SDK leaves to its user: storage, and a browser."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.tokens: OAuthToken | None = None
        self.client: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client = client_info

    async def consent(self, page: str) -> None:
        async with httpx.AsyncClient() as browser:
            response = await browser.post(page, data={"key": self.key})
        self.sent_back = httpx.URL(response.headers["location"])

    async def callback(self) -> tuple[str, str]:
        return self.sent_back.params["code"], self.sent_back.params["state"]


def http_client(url: str, key: str) -> httpx.AsyncClient:
    if "sign-in" not in sys.argv:
        return httpx.AsyncClient(headers={"Authorization": f"Bearer {key}"} if key else {})
    person = Person(key)
    metadata = OAuthClientMetadata.model_validate({"redirect_uris": ["http://127.0.0.1/callback"]})
    auth = OAuthClientProvider(url, metadata, person, person.consent, person.callback)
    return httpx.AsyncClient(auth=auth)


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
    async with (
        http_client(url, key) as http,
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
