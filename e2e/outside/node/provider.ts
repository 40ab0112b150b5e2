// An OIDC provider that issues JWTs for the resources in its arguments, and prints its URL.
// Clients register themselves and must use PKCE. Its one user, ada, agrees to everything.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import Provider, { errors } from "oidc-provider";

const resources = process.argv.slice(2);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(`http://127.0.0.1:${(server.address() as AddressInfo).port}`, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", "shop"],
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo(_, resource) {
        if (!resources.includes(resource)) {
          throw new errors.InvalidTarget();
        }
        return { audience: resource, scope: "shop refund", accessTokenFormat: "jwt" };
      },
    },
  },
});

async function agree(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "ada", clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  grant.addResourceScope(String(params.resource), String(params.scope));
  await provider.interactionFinished(request, response, {
    login: { accountId: "ada" },
    consent: { grantId: await grant.save() },
  });
}

const serve = provider.callback();
server.on("request", (request, response) =>
  (request.url?.startsWith("/interaction/") ? agree : serve)(request, response),
);
console.log(`Issuer: ${provider.issuer}`);
