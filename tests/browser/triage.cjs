const assert = require('node:assert/strict');
const drive = require('./drive.cjs');

drive(async ({ page, given: ids, open, see, checkAccess }) => {
  const { keyboard } = page;
  const shown = (id) => see(`#evidence[data-id="${id}"]`);
  const find = async (words, id) => {
    await keyboard.press('/');
    await keyboard.type(words);
    await keyboard.press('Enter');
    await page.waitForURL((url) => url.searchParams.get('q') === words);
    await shown(id);
  };
  assert.ok(!page.url().includes('token'));
  await checkAccess();

  await open('/findings');
  await see('#queue', '4 of 6 findings');
  await shown(ids.slash);
  await see('#evidence .line.marked', 'divisor = int(parts[1])');
  await see('#evidence .t-keyword', 'return');
  await see('#evidence pre.plain', 'IndexError');
  await checkAccess();
  await keyboard.press('j');
  await shown(ids.zero);
  await see('#evidence h3', 'Duplicates');
  assert.ok(page.url().endsWith(`/findings/${ids.zero}`));
  await keyboard.press('k');
  await shown(ids.slash);

  await keyboard.press('r');
  await see('#rerun', 'It fails again.');
  // A hub that is slow to take a call, and a person who types on.
  let answer;
  const held = new Promise((resolve) => (answer = resolve));
  await page.route('**/api/decide', (route) => held.then(() => route.continue()));
  await keyboard.type('adcallers add');
  answer();
  await see('#toast', 'Accepted');
  await see('#dismiss h2', ids.zero.slice(0, 12));
  await checkAccess();
  await keyboard.press('Escape');
  await keyboard.press('d');
  await keyboard.press('End');
  await keyboard.type(' a guard');
  await keyboard.press('Enter');
  await see('#toast', 'Dismissed');
  await see('#queue', '2 of 6 findings');

  await find('LEN none', ids.count);
  await keyboard.press('l');
  await keyboard.press('Enter');
  await see('#link [role=alert]', 'other finding');
  await keyboard.type(ids.blank.slice(0, 8));
  await keyboard.press('Enter');
  await see('#evidence', 'No finding fits this filter');

  // A link that someone else can follow.
  await open(`/findings/${ids.blank.slice(0, 12)}?state=all`);
  await see('#queue', '6 of 6 findings');
  await keyboard.press('a');
  await see('#toast', 'Accepted');
  await page.getByRole('link', { name: 'Show it' }).click();
  await see('#evidence', 'Reopen');
  await page.waitForLoadState();
  await keyboard.press('u');
  await see('#toast', 'Reopened');
  await keyboard.press('?');
  await see('#keys[open]', 'Next finding');
  await keyboard.press('Escape');

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.click('#theme');
  await page.reload();
  assert.notEqual(await background(), light);
});
