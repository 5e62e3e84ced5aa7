// node heap.js [objects=MIB] [large=MIB] [wasm=MIB] [buffers=MIB] [workers=N] [busy]
//
// Holds that much, as does each worker, and prints "ready". Then, and after each SIGUSR2, it writes
// V8's own figures for every isolate to v8.json and prints "figures N". It does so too after
// SIGHUP, which makes it hold that much more, and SIGALRM, which frees what it held before.
'use strict';
const fs = require('node:fs');
const v8 = require('node:v8');
const vm = require('node:vm');
const { once } = require('node:events');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');

const MIB = 1 << 20;
const options = Object.fromEntries(process.argv.slice(2).map((word) => word.split('=')));
const amount = (name) => Number(options[name] ?? 0);
const held = (globalThis.held = []);

// About 1 MiB, in objects that are too small for the large object space.
const makeObjects = () => Array.from({ length: 1024 }, (_, i) => new Array(120).fill(i));

function fill() {
    for (let i = 0; i < amount('objects'); i++) held.push(makeObjects());
    for (let i = 0; i < amount('large'); i++) held.push(new Array(MIB / 8).fill(i));
    for (let i = 0; i < amount('buffers'); i++) held.push(Buffer.alloc(MIB, 1));
    if (amount('wasm') > 0) {
        const memory = new WebAssembly.Memory({ initial: amount('wasm') * 16 });
        new Uint8Array(memory.buffer).fill(1);
        held.push(memory);
    }
}

function fillAndCollect() {
    fill();
    v8.setFlagsFromString('--expose-gc');
    vm.runInNewContext('gc')();
}

function churn() {
    held[Math.floor(Math.random() * amount('objects'))] = makeObjects();
}

function figures() {
    const spaces = v8.getHeapSpaceStatistics().map((space) => [space.space_name, space]);
    return { ...v8.getHeapStatistics(), spaces: Object.fromEntries(spaces) };
}

async function main() {
    const argv = process.argv.slice(2);
    const workers = Array.from({ length: amount('workers') }, () => new Worker(__filename, { argv }));
    await Promise.all(workers.map((worker) => once(worker, 'message')));

    let count = 0;
    async function writeFigures() {
        const isolates = [];
        for (const worker of workers) {
            worker.postMessage('figures');
            isolates.push((await once(worker, 'message'))[0]);
        }
        fs.writeFileSync('v8.json', JSON.stringify([figures(), ...isolates]));
        console.log('figures', ++count);
    }
    process.on('SIGUSR2', writeFigures);
    process.on('SIGHUP', () => {
        fillAndCollect();
        writeFigures();
    });
    process.on('SIGALRM', () => {
        held.length = 0;
        fillAndCollect();
        writeFigures();
    });
    setInterval(() => {}, 1e6);
    await writeFigures();
    console.log('ready');
}

fillAndCollect();
if ('busy' in options) setInterval(churn, 20);
if (isMainThread) {
    main();
} else {
    parentPort.on('message', () => parentPort.postMessage(figures()));
    parentPort.postMessage('filled');
}
