// What the checks of pages share: one page in Chromium.

import assert from "node:assert/strict";
import { chromium, type Page } from "playwright-core";

const { CHROMIUM, SCREENSHOTS } = process.env;

export const browser = await chromium.launch({ executablePath: CHROMIUM });
export const context = await browser.newContext({ viewport: { width: 1000, height: 640 } });
export const page = await context.newPage();

export const text = (of: Page) => of.locator("body").innerText();

export async function press(button: string) {
  await Promise.all([
    page.waitForEvent("load"),
    page.getByRole("button", { name: button }).click(),
  ]);
}

// look checks that the page is styled and fits, on a desktop and on a phone.
export async function look(name: string) {
  for (const [device, width, colorScheme] of [
    ["phone", 360, "dark"],
    ["desktop", 1000, "light"],
  ] as const) {
    await page.setViewportSize({ width, height: 640 });
    await page.emulateMedia({ colorScheme });
    const overflows =
      "[...document.querySelectorAll('html, pre')].some(e => e.scrollWidth > e.clientWidth)";
    assert.equal(await page.evaluate(overflows), false, `${name} overflows on a ${device}`);
    assert.notEqual(await page.evaluate("getComputedStyle(document.body).maxWidth"), "none");
    if (SCREENSHOTS) {
      await page.screenshot({ path: `${SCREENSHOTS}/${name}-${device}.png`, fullPage: true });
    }
  }
}
