// Talks to the server, which renders all markup. Scripts only swap its regions in, and set text.

/** @typedef {{ok: boolean, message: string, id?: string, base?: string, detail?: string, contradicted?: {id: string, about: string}[]}} Outcome */

/** @type {Map<string, string>} Each live region, as the server last sent it. */
const sent = new Map();
for (const region of document.querySelectorAll('[data-live]'))
  sent.set(region.id, region.outerHTML);

/** @type {Promise<unknown>} */
let line = Promise.resolve();

/**
 * Runs jobs one after another, so that a key acts on the page that the key before it led to.
 * @param {() => unknown} job
 */
export function inTurn(job) {
  const done = line.then(job);
  line = done.catch(() => {});
  return done;
}

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Sends a request with the token.
 * @param {string} address
 * @param {RequestInit} options
 */
export function send(address, options = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem('token')}` };
  return fetch(address, { ...options, headers });
}

/**
 * Saves the file at an address, and says how that went.
 * @param {string} address
 */
export async function download(address) {
  const response = await send(address);
  const name = /filename="(.+)"/.exec(response.headers.get('content-disposition') ?? '')?.[1];
  if (!name) return `The file could not be made (${response.status}).`;
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  return `Saved ${name}.`;
}

addEventListener('click', async (event) => {
  const link = /** @type {Element} */ (event.target).closest('a[download]');
  if (!link) return;
  event.preventDefault();
  element('toast').textContent = await download(link.getAttribute('href') ?? '');
});

/**
 * Shows the live regions of the page at an address.
 * @param {string} address
 */
export async function load(address) {
  const response = await send(address);
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  if (!response.ok)
    throw new Error(page.querySelector('main p')?.textContent ?? response.statusText);
  for (const fresh of page.querySelectorAll('[data-live]')) {
    if (sent.get(fresh.id) === fresh.outerHTML) continue;
    sent.set(fresh.id, fresh.outerHTML);
    swap(element(fresh.id), fresh);
  }
  history.replaceState(null, '', address);
  dispatchEvent(new Event('loaded'));
}

/**
 * Keeps what the reader has opened, scrolled to and focused. The focus does not pass to the same
 * button of another finding, where a key would press it.
 * @param {HTMLElement} old
 * @param {Element} fresh
 */
function swap(old, fresh) {
  const isSame = old.dataset.id === (fresh.getAttribute('data-id') ?? undefined);
  if (isSame) {
    const folds = fresh.querySelectorAll('details');
    old.querySelectorAll('details').forEach((fold, place) => {
      const twin = folds[place];
      if (twin?.firstElementChild?.textContent === fold.firstElementChild?.textContent)
        twin.open = fold.open;
    });
  }
  const controls = (/** @type {Element} */ region) => [
    .../** @type {NodeListOf<HTMLElement>} */ (region.querySelectorAll('a, button, summary')),
  ];
  const focused = controls(old).find((control) => isSame && control === document.activeElement);
  const { scrollTop } = old;
  old.replaceWith(fresh);
  fresh.scrollTop = scrollTop;
  controls(fresh)
    .find((control) => control.textContent === focused?.textContent)
    ?.focus({ preventScroll: true });
}

/**
 * @param {string} path
 * @param {object} body
 * @returns {Promise<Outcome>}
 */
export async function post(path, body) {
  try {
    const response = await send(path, { method: 'POST', body: JSON.stringify(body) });
    if (response.status === 401)
      return { ok: false, message: 'The dashboard has a new token. Open its new address.' };
    return response.ok ? await response.json() : { ok: false, message: await response.text() };
  } catch {
    return {
      ok: false,
      message: 'The dashboard did not answer. See whether `stakeout ui` still runs.',
    };
  }
}
