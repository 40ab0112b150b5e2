// Has Chromium approve the request at the first link, and deny the hostile one at the second.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { browser, context, look, page, press, text } from "./browser.ts";

const [plain, hostile] = process.argv.slice(2);
const { AGENT_KEY = "", APPROVER_KEY = "" } = process.env;

const requested = new Set<string>();
page.on("request", (request) => requested.add(request.url()));

async function signIn(link: string, key: string) {
  await page.goto(link);
  await page.getByLabel("Your key").fill(key);
  await press("Sign in");
  assert(!(await page.content()).includes(key), "the page has the key");
}

await page.goto(plain);
assert.doesNotMatch(await page.content(), /hr_pay|support-agent|4711/);
await look("sign-in");
await signIn(plain, "wrong-key");
assert.match(await text(page), /not accepted/);
await signIn(plain, AGENT_KEY);
assert.match(await text(page), /your own/);
assert.doesNotMatch(await page.content(), /4711/);
await look("refused");

await signIn(plain, APPROVER_KEY);
assert.match(await text(page), /support-agent wants to call hr_pay[\s\S]*"employeeId": 4711/);
await look("request");

// Another port is the hardest case: the browser sends it the cookie. It is even given the form's field.
const session = await page.locator("[name=session]").first().inputValue();
const otherSite = createServer((_, response) => {
  response.setHeader("content-type", "text/html");
  response.end(`<iframe src="${plain}"></iframe><form method="post" action="${plain}">
    <input name="session" value="${session}"><button name="decision" value="approve">Win</button></form>`);
}).listen(0, "127.0.0.1");
await once(otherSite, "listening");
const other = await context.newPage();
await other.goto(`http://127.0.0.1:${(otherSite.address() as AddressInfo).port}`);
assert.match(other.frames()[1].url(), /^chrome-error:/);
await other.getByRole("button").click();
await other.waitForURL(plain);
assert.match(await text(other), /Another site sent this form/);
await other.close();
otherSite.close();

await press("Approve");
assert.match(await text(page), /Approved by carol/);
assert.doesNotMatch(await text(page), /already/);
await look("approved");

await signIn(hostile, APPROVER_KEY);
const shown = await page.locator("pre").innerText();
assert(shown.includes(`"<b>name</b>": "</pre><script>document.title='run'</script><img src=x`));
assert(shown.includes("bob\\u202egro.live\\u200b") && shown.includes("789end"));
assert.equal(await page.locator("script, img, pre b").count(), 0);
assert.deepEqual(await page.locator("pre mark").allInnerTexts(), ["\\u202e", "\\u200b"]);
await look("hostile");
await page.getByLabel("reason").fill("This is not <i>our</i> payee.");
await press("Deny");
assert.match(await text(page), /Denied by carol.*not <i>our<\/i> payee/);
await look("denied");

assert.deepEqual(requested, new Set([plain, hostile]));
await browser.close();
