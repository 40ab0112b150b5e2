// Has Chromium make a tenant on the consent page of the host at the given URL, and connect a client.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { browser, look, page, press, text } from "./browser.ts";

const [host] = process.argv.slice(2);

// The client's site is also the other site, which frames the page and has a form that leads to it.
const site = createServer((_, response) => {
  response.setHeader("content-type", "text/html");
  response.end(`<iframe src="${link}"></iframe>
    <form method="post" action="${link}"><button name="action" value="signup">Win</button></form>`);
}).listen(0, "127.0.0.1");
await once(site, "listening");
const callback = `http://127.0.0.1:${(site.address() as AddressInfo).port}/callback`;

const registered = await fetch(`${host}/login/register`, {
  method: "POST",
  body: JSON.stringify({
    client_name: "<script>alert(1)</script> Chat\u202e",
    redirect_uris: [callback, "https://chat.example/callback"],
  }),
});
const { client_id } = (await registered.json()) as { client_id: string };
const linkTo = (redirect_uri: string) =>
  `${host}/login/authorize?${new URLSearchParams({
    client_id,
    redirect_uri,
    response_type: "code",
    code_challenge: "A".repeat(43),
    code_challenge_method: "S256",
  })}`;
const link = linkTo(callback);

await page.goto(linkTo("https://chat.example/callback"));
assert.match(await text(page), /Connect chat\.example[\s\S]*<script>alert\(1\)<\/script> Chat \(/);
await look("consent");

await page.goto(callback);
assert.match(page.frames()[1].url(), /^chrome-error:/);
await press("Win");
assert.match(await text(page), /Another site sent this form/);

await page.goto(link);
await page.getByLabel("Your tenant's key").fill("wrong");
await press("Sign in");
assert.match(await text(page), /a program on this device/);
assert.match(await page.getByRole("alert").innerText(), /not accepted/);
await look("consent-refused");
await press("Make a tenant");
assert.match(await page.locator(".notice").innerText(), /^hostkey_/);
await look("consent-new-tenant");
await press("I have saved it");
assert(page.url().startsWith(`${callback}?code=hostcode_`), page.url());

await page.goto(link);
await press("Deny");
assert(page.url().startsWith(`${callback}?error=access_denied`), page.url());

await browser.close();
site.close();
