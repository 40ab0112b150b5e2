// What the relays for both TypeScript SDKs share. ../relay_test.go describes the exchange.

import { createInterface } from "node:readline";

interface Client {
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(call: { name: string; arguments: Record<string, unknown> }): Promise<unknown>;
  close(): Promise<void>;
}

const key = process.env.KENWEA_API_KEY;

export const url = new URL(process.env.KENWEA_MCP_URL ?? "");
export const headers: Record<string, string> = key ? { Authorization: `Bearer ${key}` } : {};

export async function relay(client: Client, version: string | undefined): Promise<void> {
  const { tools } = await client.listTools();
  console.log(JSON.stringify({ version, tools: tools.map((tool) => tool.name) }));
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
  }
  await client.close();
}
