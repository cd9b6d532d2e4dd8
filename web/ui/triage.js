// The queue's keys, filter and dialogs.

import { element, inTurn, load, post } from './page.js';

const TYPING_MILLISECONDS = 150;
const TOAST_MILLISECONDS = 8000;
/** Nobody reads a finding in less. */
const READING_MILLISECONDS = 700;
const SHORT_ID = 12;

const filter = /** @type {HTMLFormElement} */ (element('filter'));
const search = /** @type {HTMLInputElement} */ (filter.elements.namedItem('q'));
const shown = () => element('evidence').dataset.id;
let typing = 0;
let toasting = 0;
let lastShown = '';
let isDeciding = false;
/** When a decision last put another finding on the screen. */
let broughtAt = -Infinity;
/** @type {Promise<unknown>} The last decision, up to the page that it leads to. */
let decided = Promise.resolve();
/** @type {Promise<unknown>} Kept once the open dialog names its finding. */
let named = Promise.resolve();

/** @param {string | undefined} id */
function addressOf(id, query = element('queue').dataset.query) {
  return `/findings${id ? `/${id}` : ''}${query ? `?${query}` : ''}`;
}

/** @param {{message: string, id?: string}} outcome */
function toast({ message, id }) {
  const link = Object.assign(document.createElement('a'), {
    href: addressOf(id),
    textContent: 'Show it',
  });
  element('toast').replaceChildren(`${message} `, id && id !== shown() ? link : '');
  clearTimeout(toasting);
  toasting = setTimeout(() => element('toast').replaceChildren(), TOAST_MILLISECONDS);
}

/** @param {() => string} address Worked out when its turn has come. Empty to stay. */
function go(address) {
  return inTurn(() => address() && load(address())).catch(toast);
}

/** @param {'next' | 'previous'} way */
function step(way) {
  go(() => {
    const id = element('queue').dataset[way];
    return id ? addressOf(id) : '';
  });
}

/** The address names the finding, so that it can be shared and a new commit cannot put another in its place. */
function settle() {
  history.replaceState(null, '', addressOf(shown()));
  if (shown() === lastShown) return;
  lastShown = shown() ?? '';
  element('rerun').hidden = true;
  document.querySelector('#queue [aria-current]')?.scrollIntoView({ block: 'nearest' });
  scrollTo(0, 0);
}

/**
 * A decision is only ever made on the finding that was on the screen.
 * @param {Record<string, unknown>} judgment
 */
function decide(judgment, id = shown()) {
  return (decided = record(judgment, id));
}

/**
 * @param {Record<string, unknown>} judgment
 * @param {string | undefined} id
 */
async function record(judgment, id) {
  const { next, previous } = element('queue').dataset;
  isDeciding = true;
  let outcome = await post('/api/decide', { id, ...judgment });
  while (outcome.contradicted && (await confirm(outcome.contradicted))) {
    const replaces = outcome.contradicted.map((earlier) => earlier.id);
    outcome = await post('/api/decide', { id, ...judgment, replaces });
  }
  const stays = judgment.call === 'reopen' || judgment.call === 'distinct';
  if (outcome.ok) await go(() => addressOf(stays || shown() !== id ? shown() : next || previous));
  if (shown() !== id) broughtAt = performance.now();
  isDeciding = false;
  toast(outcome);
  return outcome;
}

/**
 * Asks whether to undo these earlier decisions. Enter and Escape both keep them.
 * @param {{about: string}[]} decisions
 * @returns {Promise<boolean>}
 */
function confirm(decisions) {
  const dialog = dialogOf('contradiction');
  const item = (/** @type {{about: string}} */ earlier) =>
    Object.assign(document.createElement('li'), { textContent: earlier.about });
  dialog.querySelector('ul')?.replaceChildren(...decisions.map(item));
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((answer) =>
    dialog.addEventListener('close', () => answer(dialog.returnValue === 'replace'), {
      once: true,
    }),
  );
}

function accept() {
  if (performance.now() - broughtAt > READING_MILLISECONDS) return decide({ call: 'accept' });
  // So that a run of presses accepts one finding, however long it lasts.
  broughtAt = performance.now();
  return toast({ message: 'This is the next finding. It was not accepted.' });
}

async function rerun() {
  const id = shown();
  const [heading, output] = element('rerun').children;
  [heading.textContent, output.textContent] = ['Running the reproducer…', ''];
  element('rerun').hidden = false;
  scrollTo(0, 0);
  const outcome = await post('/api/reproduce', { id });
  if (id === shown())
    [heading.textContent, output.textContent] = [outcome.message, outcome.detail ?? ''];
  toast({ ...outcome, id });
}

/** @param {string} name */
function dialogOf(name) {
  return /** @type {HTMLDialogElement} */ (element(name));
}

/**
 * Opens at once, or a reason would be read as keys. It is about the finding that earlier keys lead to.
 * @param {string} name
 */
function ask(name) {
  const dialog = dialogOf(name);
  /** @param {string | undefined} id */
  const point = (id = '') => {
    dialog.dataset.id = id;
    dialog.querySelector('h2 .id')?.replaceChildren(id.slice(0, SHORT_ID) || '…');
  };
  if (isDeciding || dialog.dataset.id !== shown()) dialog.querySelector('form')?.reset();
  dialog.querySelector('[role=alert]')?.setAttribute('hidden', '');
  point(undefined);
  dialog.showModal();
  named = decided.then(() => inTurn(() => point(shown())));
}

/** @type {Record<string, () => unknown>} */
const moves = {
  j: () => step('next'),
  k: () => step('previous'),
  '/': () => search.select(),
  '?': () => dialogOf('keys').showModal(),
};
/** @type {Record<string, () => unknown>} */
const decisions = {
  a: accept,
  d: () => ask('dismiss'),
  l: () => ask('link'),
  u: () => decide({ call: 'reopen' }),
  r: rerun,
};

/** @param {string} key */
function actionOf(key) {
  const mustWait = isDeciding && !['d', 'l'].includes(key);
  return moves[key] ?? (shown() && !mustWait ? decisions[key] : undefined);
}

addEventListener('keydown', (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (target === search && event.key === 'Escape') {
    event.preventDefault();
    search.blur();
  }
  // A key that is held down must not press one button after another.
  const presses = event.key === 'Enter' || (event.key === ' ' && target.matches('button'));
  if (event.repeat && presses) event.preventDefault();
  // A closed dialog's box keeps the focus until the next frame.
  const isTyping =
    target.matches('#filter :is(input, select)') || document.querySelector('dialog[open]');
  const action = actionOf(event.key);
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down must not judge a whole queue.
  if (!event.repeat || event.key in moves) action();
});

addEventListener('click', (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  // The second click of a double click may land on the next finding.
  if (event.detail < 2) actionOf(target.closest('[data-key]')?.getAttribute('data-key') ?? '')?.();
  const link = target.closest('#queue a')?.getAttribute('href');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(() => link);
});

/** @param {HTMLFormElement} form */
function filled(form) {
  const fields = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
  return Object.fromEntries(fields.filter(([, value]) => value));
}

function applyFilter() {
  clearTimeout(typing);
  go(() => addressOf(undefined, String(new URLSearchParams(filled(filter)))));
}

filter.addEventListener('input', () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilter, TYPING_MILLISECONDS);
});
filter.addEventListener('submit', (event) => {
  event.preventDefault();
  search.blur();
  applyFilter();
});

for (const dialog of ['dismiss', 'link'].map(dialogOf)) {
  dialog.addEventListener('submit', async (event) => {
    if (event.submitter?.hasAttribute('formmethod')) return;
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.target);
    await named;
    if (isDeciding || !dialog.open) return;
    const outcome = await decide(filled(form), dialog.dataset.id);
    if (outcome.ok) {
      form.reset();
      return dialog.close();
    }
    Object.assign(dialog.querySelector('[role=alert]') ?? {}, {
      hidden: false,
      textContent: outcome.message,
    });
  });
}

addEventListener('loaded', settle);
settle();
