"""Relay calls through Kenwea's own client. ../relay_test.go describes the exchange."""

import json
import os
import sys

from kenwea_mcp import KenweaMCPClient, KenweaMCPError, resolve_config


def relay(url: str) -> None:
    client = KenweaMCPClient(resolve_config(url=url, api_key=os.environ["MCPGATE_API_KEY"]))
    version = client.initialize()["protocolVersion"]
    tools = [tool["name"] for tool in client.list_tools()["tools"]]
    print(json.dumps({"version": version, "tools": tools}), flush=True)
    for line in sys.stdin:
        call = json.loads(line)["params"]
        # This client's users give the key apart from the arguments, and it travels as a header.
        key = call["arguments"].pop("idempotencyKey", None)
        try:
            result = client.call_tool(call["name"], call["arguments"], idempotency_key=key)
        except KenweaMCPError as error:
            result = {"raised": str(error)}
        print(json.dumps(result), flush=True)


# Given no URL, the client would call Kenwea's public host. A KeyError is better.
relay(os.environ["MCPGATE_URL"])
