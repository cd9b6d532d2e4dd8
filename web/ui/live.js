// Loads the page again whenever the hub has changed.

import { element, inTurn, load, send } from './page.js';

const RETRY_MILLISECONDS = 2000;

let seen = document.body.dataset.pulse;
for (;;) {
  // A browser allows a server only a few connections, so a hidden tab holds none.
  if (document.hidden)
    await new Promise((wake) =>
      document.addEventListener('visibilitychange', wake, { once: true }),
    );
  try {
    const pulse = String((await (await send(`/api/pulse?after=${seen}`)).json()).pulse);
    element('offline').hidden = true;
    // A page whose subject is gone stays as it was.
    if (pulse !== seen)
      await inTurn(() => load(location.pathname + location.search)).catch(() => {});
    seen = pulse;
  } catch {
    await new Promise((wake) => setTimeout(wake, RETRY_MILLISECONDS));
    element('offline').hidden = false;
  }
}
