// Prints the user's registries and their credentials, as npm's own code reads them from its settings.
// It runs outside the sandbox. Usage: node -e SOURCE NPM, where NPM is npm's folder.
'use strict';

const npmPath = process.argv[1];
const fromNpm = require('node:module').createRequire(`${npmPath}/`);

function definitions() {
  try {
    return fromNpm('@npmcli/config/lib/definitions');
  } catch {
    // Older versions of npm keep them here.
    return fromNpm('./lib/utils/config/index.js');
  }
}

async function main() {
  const Config = fromNpm('@npmcli/config');
  const config = new Config({ ...definitions(), npmPath, argv: [], cwd: '/' });
  await config.load();
  const { flat } = config;
  /** @type {Record<string, string>} */
  const settings = {};
  const urls = new Set();
  for (const key of Object.keys(flat).filter((key) => /^(@.+:)?registry$/.test(key))) {
    const url = new URL(flat[key]);
    urls.add(url.href.replace(/\/?$/, '/'));
    url.username = url.password = '';
    settings[key] = url.href.replace(/\/?$/, '/');
  }
  // A project often names the registry of a scope, and the user only its credentials.
  for (const key of Object.keys(flat)) {
    const place = /^(\/\/.+?)\/?:(_authToken|_auth|_password)$/.exec(key)?.[1];
    const isKnown = Object.values(settings).some((url) => url.includes(`${place}/`));
    if (place && !isKnown) urls.add(`https:${place}/`);
  }
  const upstreams = [...urls].map((text) => {
    const url = new URL(text);
    const { token, auth } = fromNpm('npm-registry-fetch/lib/auth')(text, flat);
    const inUrl = url.username && btoa(decodeURIComponent(`${url.username}:${url.password}`));
    url.username = url.password = '';
    const basic = auth || inUrl;
    return [url.href, token ? `Bearer ${token}` : basic ? `Basic ${basic}` : null];
  });
  process.stdout.write(JSON.stringify({ settings, upstreams }));
}

void main();
