// Changes the manifests and the lockfile in a copy of the target. This is done here and not in Rust
// because the order of a manifest's keys matters. The request is JSON on the standard input.
'use strict';

const fs = require('node:fs');

/** The fields that pnpm and yarn take from `publishConfig` when they publish a package. */
const PUBLISHED = ['bin', 'exports', 'main', 'module', 'type', 'types', 'typings'];

const { manifests, files } = JSON.parse(fs.readFileSync(0, 'utf8'));
for (const [file, changes] of Object.entries(manifests)) {
  const manifest = JSON.parse(fs.readFileSync(file, 'utf8').trim());
  for (const key of PUBLISHED) manifest[key] = manifest.publishConfig?.[key] ?? manifest[key];
  for (const [key, value] of Object.entries(changes)) manifest[key] = value ?? undefined;
  fs.writeFileSync(file, `${JSON.stringify(manifest, null, 2)}\n`);
}
for (const [file, text] of Object.entries(files)) fs.writeFileSync(file, text);
