// Relays calls through the 2.x TypeScript SDK. It opens with initialize unless the argument is "auto".

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { headers, relay, url } from "./relay.ts";

const client = new Client(
  { name: "outside-check", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    ...(process.argv[2] === "auto" && { versionNegotiation: { mode: "auto" } }),
  },
);
client.setRequestHandler("elicitation/create", () => ({
  action: "accept",
  content: { name: "Ada" },
}));
await client.connect(new StreamableHTTPClientTransport(url, { requestInit: { headers } }));
await relay(client, client.getNegotiatedProtocolVersion());
