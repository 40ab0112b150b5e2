// Relays calls through a TypeScript SDK that is given a URL and no credential.
// The argument is "1" or "2" for that SDK, or "auto" for 2.x with version negotiation.

import * as sdk2 from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { relay, url } from "./relay.ts";

const redirectUrl = "http://127.0.0.1/callback";

// The host's consent page asks a person for a tenant's key. The SDK never sees it.
const key = process.env.MCPGATE_API_KEY;
const consent = key ? { method: "POST", body: new URLSearchParams({ key }) } : {};

// browse does what a person's browser would, and returns the query of the callback.
async function browse(page: URL): Promise<URLSearchParams> {
  const cookies: string[] = [];
  while (!page.href.startsWith(redirectUrl)) {
    const response = await fetch(page, {
      ...consent,
      redirect: "manual",
      headers: { cookie: cookies.join("; ") },
    });
    cookies.unshift(...response.headers.getSetCookie().map((cookie) => cookie.split(";")[0]));
    const location = response.headers.get("location");
    if (!location) {
      throw new Error(`${page}: ${await response.text()}`);
    }
    page = new URL(location, page);
  }
  return page.searchParams;
}

// The SDKs leave storage and the browser to their user.
let registration: sdk2.StoredOAuthClientInformation | undefined;
let tokens: sdk2.StoredOAuthTokens | undefined;
let discovery: sdk2.OAuthDiscoveryState | undefined;
let verifier = "";
let callback = new URLSearchParams();
const authProvider = {
  redirectUrl,
  clientMetadata: {
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  },
  clientInformation: () => registration,
  saveClientInformation(value) {
    registration = value;
  },
  tokens: () => tokens,
  saveTokens(value) {
    tokens = value;
  },
  codeVerifier: () => verifier,
  saveCodeVerifier(value) {
    verifier = value;
  },
  async redirectToAuthorization(page) {
    callback = await browse(page);
  },
} satisfies sdk2.OAuthClientProvider;

const info = { name: "outside-check", version: "1" };

function open1() {
  const client = new Client(info);
  const transport = new StreamableHTTPClientTransport(url, { authProvider });
  return {
    client,
    connect: () => client.connect(transport),
    finish: () => transport.finishAuth(callback.get("code") ?? ""),
    version: () => transport.protocolVersion,
  };
}

function open2() {
  const auto = process.argv[2] === "auto";
  const client = new sdk2.Client(info, auto ? { versionNegotiation: { mode: "auto" } } : {});
  const transport = new sdk2.StreamableHTTPClientTransport(url, {
    authProvider: {
      ...authProvider,
      discoveryState: () => discovery,
      saveDiscoveryState(value) {
        discovery = value;
      },
    },
  });
  return {
    client,
    connect: () => client.connect(transport),
    finish: () => transport.finishAuth(callback),
    version: () => client.getNegotiatedProtocolVersion(),
  };
}

const open = process.argv[2] === "1" ? open1 : open2;
let session = open();

// authorized tries once more after an SDK has sent its user to the issuer.
async function authorized<T>(first: () => Promise<T>, again: () => Promise<T>): Promise<T> {
  try {
    return await first();
  } catch (error) {
    if (!(error instanceof UnauthorizedError || error instanceof sdk2.UnauthorizedError)) {
      throw error;
    }
    await session.finish();
    return again();
  }
}

await authorized(session.connect, () => {
  session = open();
  return session.connect();
});
await relay(
  {
    listTools: () => session.client.listTools(),
    callTool(call) {
      const send = (): Promise<unknown> => session.client.callTool(call);
      return authorized(send, send);
    },
    close: () => session.client.close(),
  },
  session.version(),
);
