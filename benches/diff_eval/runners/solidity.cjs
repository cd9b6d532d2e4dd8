// For each line on stdin, compiles a Solidity package with a contract named `Calls`, and calls each
// of that contract's functions on a fresh chain. `witness.py` gives the output; `end` closes it.
'use strict';

const fs = require('fs');
const path = require('path');
const readline = require('readline');
const solc = require('solc');
const { createEVM } = require('@ethereumjs/evm');

const [folder, calls] = process.argv.slice(2);
const PANIC = '4e487b71';
const MARKER = 0x5eed5eed5eedn;
const gasLimit = 30_000_000n;

function readSources() {
  const sources = { 'Calls.sol': { content: fs.readFileSync(calls, 'utf8') } };
  for (const name of fs.readdirSync(folder, { recursive: true })) {
    if (name.endsWith('.sol')) {
      sources[name] = { content: fs.readFileSync(path.join(folder, name), 'utf8') };
    }
  }
  return sources;
}

function compile(sources) {
  const settings = {
    // The peephole optimiser would remove the markers.
    optimizer: { enabled: false, details: { peephole: false } },
    evmVersion: 'cancun',
    outputSelection: { 'Calls.sol': { Calls: ['evm.bytecode.object', 'evm.methodIdentifiers'] } },
  };
  return JSON.parse(solc.compile(JSON.stringify({ language: 'Solidity', sources, settings })));
}

async function run() {
  const sources = readSources();
  const { errors = [], contracts } = compile(sources);
  const refusal = errors.find((error) => error.severity === 'error');
  if (refusal) return [refusal.formattedMessage];

  const { bytecode, methodIdentifiers } = contracts['Calls.sol'].Calls.evm;
  const evm = await createEVM({
    allowUnlimitedContractSize: true,
    allowUnlimitedInitCodeSize: true,
  });
  const deployed = await evm.runCall({ data: Buffer.from(bytecode.object, 'hex'), gasLimit });
  const lines = ['loaded'];
  if (Object.values(sources).some(({ content }) => content.includes(MARKER.toString(16)))) {
    evm.events.on('step', ({ stack }) => {
      const top = stack.at(-1) ?? 0n;
      if (top >> 32n === MARKER) lines.push(`ran ${top & 0xffffffffn}`);
    });
  }
  for (const selector of Object.values(methodIdentifiers)) {
    await evm.stateManager.checkpoint();
    const data = Buffer.from(selector, 'hex');
    const { execResult } = await evm.runCall({ to: deployed.createdAddress, data, gasLimit });
    await evm.stateManager.revert();
    const answer = Buffer.from(execResult.returnValue).toString('hex');
    if (!execResult.exceptionError) lines.push(`returned ${answer}`);
    else if (answer.startsWith(PANIC)) lines.push(`crashed Panic(0x${answer.slice(-2)})`);
    else lines.push(`refused ${answer}`);
  }
  return lines;
}

async function serve() {
  const requests = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  while (!(await requests.next()).done) console.log([...(await run()), 'end'].join('\n'));
}

serve();
