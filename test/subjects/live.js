// A heap of a known history.
//
//     node --expose-gc live.js STEP...
//
// A number keeps that many KiB more. `garbage` leaves 32 MiB dead in the old space, `churn` causes
// young collections, `gc` a full one, and `worker` starts a thread that keeps 16 MiB and has such
// garbage too. Then it makes the file `ready`, prints that word, and waits. After `gc`, and after
// another at its exit, the file `own` has the bytes in use in all threads.
'use strict';

const {once} = require('events');
const fs = require('fs');
const {Worker, isMainThread, parentPort} = require('worker_threads');

const workers = [];
global.kept = [];

function allocate(kib) {
    return Array.from({length: kib}, () => new Array(120).fill(0));
}

function churn() {
    for (let i = 0; i < 200000; i++) {
        global.sink = new Array(120).fill(0);
    }
}

function leaveGarbage() {
    global.doomed = allocate(32 * 1024);
    churn();
    global.doomed = null;
}

function usedAfterCollection() {
    global.gc();
    return require('v8').getHeapStatistics().used_heap_size;
}

async function collect() {
    let bytes = usedAfterCollection();
    for (const worker of workers) {
        worker.postMessage('collect');
        bytes += (await once(worker, 'message'))[0];
    }
    fs.writeFileSync('own', String(bytes));
}

async function startWorker() {
    workers.push(new Worker(__filename));
    await once(workers.at(-1), 'message');
}

async function main() {
    const steps = {garbage: leaveGarbage, churn, gc: collect, worker: startWorker};

    process.on('SIGTERM', () => collect().then(() => process.exit()));
    setInterval(() => {}, 1e9);
    for (const step of process.argv.slice(2)) {
        await (steps[step] ?? (() => global.kept.push(allocate(Number(step)))))();
    }
    fs.writeFileSync('ready', '');
    fs.writeSync(1, 'ready\n');
}

if (isMainThread) {
    main();
} else {
    global.kept.push(allocate(16 * 1024));
    leaveGarbage();
    parentPort.on('message', () => parentPort.postMessage(usedAfterCollection()));
    parentPort.postMessage('started');
}
