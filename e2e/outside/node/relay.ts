// What the relays for both TypeScript SDKs share. ../relay_test.go describes the exchange.

import { createInterface } from "node:readline";

// The SDKs check the params themselves.
type Method = (params: never) => Promise<unknown>;

const methods = {
  "tools/list": "listTools",
  "tools/call": "callTool",
  "prompts/list": "listPrompts",
  "prompts/get": "getPrompt",
  "resources/list": "listResources",
  "resources/templates/list": "listResourceTemplates",
  "resources/read": "readResource",
  "completion/complete": "complete",
} as const;

interface Request {
  method: keyof typeof methods;
  params: never;
}

interface Client extends Partial<Record<(typeof methods)[Request["method"]], Method>> {
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(call: { name: string; arguments: Record<string, unknown> }): Promise<unknown>;
  close(): Promise<void>;
}

const key = process.env.MCPGATE_API_KEY;

export const url = new URL(process.env.MCPGATE_URL ?? "");
export const headers: Record<string, string> = key ? { Authorization: `Bearer ${key}` } : {};

export async function relay(client: Client, version: string | undefined): Promise<void> {
  const { tools } = await client.listTools();
  console.log(JSON.stringify({ version, tools: tools.map((tool) => tool.name) }));
  for await (const line of createInterface({ input: process.stdin })) {
    const { method, params }: Request = JSON.parse(line);
    const result = client[methods[method]]?.(params).catch((error) => ({ raised: String(error) }));
    console.log(JSON.stringify(await result));
  }
  await client.close();
}
