// Relays calls through the 1.x TypeScript SDK. An argument pins MCP-Protocol-Version,
// as Kenwea's sample configuration does, and the SDK then sends that header twice.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { headers, relay, url } from "./relay.ts";

const pinned = process.argv[2];
if (pinned) {
  headers["MCP-Protocol-Version"] = pinned;
}

const client = new Client({ name: "outside-check", version: "1" });
const transport = new StreamableHTTPClientTransport(url, { requestInit: { headers } });
await client.connect(transport);
await relay(client, transport.protocolVersion);
