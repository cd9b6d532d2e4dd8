const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { once } = require('node:events');
const http = require('node:http');
const drive = require('./drive.cjs');

const stakeout = (...args) => execFileSync(process.env.STAKEOUT, [...args, '--json']).toString();
const calls = () => stakeout('log', '--event', 'decide').split('\n').filter(Boolean).length;
const stateOf = (id) => JSON.parse(stakeout('findings')).find((one) => one.id === id).state;

drive(async ({ page, open, see, checkAccess }) => {
  const { keyboard } = page;
  const shown = () => page.locator('#evidence').getAttribute('data-id');
  const accept = page.getByRole('button', { name: 'Accept' });
  const leaves = (id) => see(`#evidence:not([data-id="${id}"])`);
  // Longer than a call waits for a finding to be read.
  const pause = () => page.waitForTimeout(1000);

  // The second click of a double click comes after the next finding has, and then Space and Enter do.
  await open('/findings');
  const first = await shown();
  await accept.hover();
  await page.mouse.down();
  await page.mouse.up();
  await leaves(first);
  await pause();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await page.evaluate(() => document.activeElement.blur());
  await pause();
  assert.equal(calls(), 1);

  const second = await shown();
  await accept.focus();
  await keyboard.down('Enter');
  await leaves(second);
  await pause();
  await keyboard.down('Enter');
  await accept.focus();
  await keyboard.down('Enter');
  await keyboard.up('Enter');
  await pause();
  assert.equal(calls(), 2);

  const third = await shown();
  await accept.click();
  await leaves(third);
  await pause();
  await keyboard.press('Space');
  await pause();
  assert.equal(calls(), 3);

  const link = async (id, other) => {
    await open(`/findings/${id}?state=all`);
    await keyboard.press('l');
    await keyboard.type(other.slice(0, 12));
    await keyboard.press('Enter');
    await see('#toast', 'Marked as a duplicate');
  };
  const fourth = await shown();
  await link(first, fourth);
  assert.deepEqual([first, fourth].map(stateOf), ['accepted', 'duplicate']);

  await open(`/findings/${fourth}?state=all`);
  await keyboard.press('d');
  await keyboard.press('Enter');
  await see('#contradiction[open] li', `${first.slice(0, 12)}: accept`);
  await checkAccess();
  await keyboard.press('Enter');
  await see('#dismiss [role=alert]', 'was not recorded');
  assert.equal(stateOf(first), 'accepted');
  await page.locator('#dismiss button.primary').click();
  await page.getByRole('button', { name: 'Replace it' }).click();
  await see('#toast', 'Dismissed');
  assert.equal(stateOf(fourth), 'dismissed');

  await page.locator('.menu summary').click();
  const saved = page.waitForEvent('download');
  await page.getByRole('link', { name: 'CSV' }).click();
  assert.equal((await saved).suggestedFilename(), 'stakeout-report.csv');
  const bookmarked = page.waitForEvent('download');
  await open('/report?format=sarif');
  assert.equal((await bookmarked).suggestedFilename(), 'stakeout-report.sarif');

  const token = await page.evaluate(() => localStorage.getItem('token'));
  const seen = [];
  const other = http.createServer((request, response) => {
    seen.push(request.url, ...request.rawHeaders);
    response.end('Another server');
  });
  await once(other.listen(0, '127.0.0.1'), 'listening');
  const tab = await page.context().newPage();
  await tab.goto(`http://127.0.0.1:${other.address().port}/`);
  seen.push(await tab.evaluate(() => JSON.stringify([document.cookie, { ...localStorage }])));
  other.close();
  assert.ok(token && seen.length > 2 && !seen.join().includes(token), seen.join());
});
