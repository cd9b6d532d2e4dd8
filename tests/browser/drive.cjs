// Opens the dashboard in Chromium for one test. A console error or a request to another site fails it.

const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const axe = require('axe-core');
const { chromium } = require('playwright-core');

const [url, given] = process.argv.slice(2);
const { origin } = new URL(url);

async function checkAccess(page) {
  await page.evaluate(axe.source);
  for (const colorScheme of ['dark', 'light']) {
    await page.emulateMedia({ colorScheme });
    const { violations, passes } = await page.evaluate(() => window.axe.run());
    const serious = violations.filter(({ impact }) => ['serious', 'critical'].includes(impact));
    const places = serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
    assert.deepEqual(places, [], `${page.url()} in ${colorScheme}`);
    assert.ok(passes.length > 5);
  }
  const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
  assert.ok(overflow <= 0, `${page.url()} is wider than a laptop`);
}

module.exports = async function drive(steps) {
  const browser = await chromium.launch({
    executablePath: execFileSync('sh', ['-c', 'command -v chromium']).toString().trim(),
    args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
  const faults = [];
  try {
    const context = await browser.newContext({ viewport: { width: 1280, height: 720 } });
    const page = await context.newPage();
    page.setDefaultTimeout(120_000);
    page.on('console', (line) => line.type() === 'error' && faults.push(line.text()));
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('request', (request) => {
      const isOwn = [`${origin}/`, `blob:${origin}/`, 'file:', 'data:'].some((start) =>
        request.url().startsWith(start),
      );
      if (!isOwn) faults.push(`a request for ${request.url()}`);
    });
    await page.goto(url);
    await steps({
      page,
      given: JSON.parse(given),
      open: (path) => page.goto(origin + path),
      see: (selector, hasText) => page.locator(selector, { hasText }).first().waitFor(),
      checkAccess: () => checkAccess(page),
    });
    assert.deepEqual(faults, []);
    console.log('every step passed');
  } finally {
    if (faults.length > 0) console.error(faults);
    await browser.close();
  }
};
