// An HTTP server on loopback for a load generator.
//
//     node shop.js PORT-FILE HEAP-KIB [CACHE-MIB]
//
// It holds a catalogue of HEAP-KIB. Once it listens it writes its port to the file. Each response
// lists some of the catalogue, and one in 1,000 reads an entry of the cache. The request /?N first
// spins for N nanoseconds, and /?gc makes a full collection, which needs --expose-gc.
'use strict';

const crypto = require('crypto');
const fs = require('fs');
const http = require('http');

const ITEMS_A_PAGE = 20;
const ENTRY_BYTES = 16 * 1024;
const REQUESTS_A_READ = 1000;
const [portFile, heapKib, cacheMib = 0] = process.argv.slice(2);
const catalogue = Array.from({length: Number(heapKib)}, () => new Array(122).fill(0));
const cache = new Map();

for (let key = 0; key < Number(cacheMib) * 1024 * 1024 / ENTRY_BYTES; key++) {
    cache.set(key, crypto.randomBytes(ENTRY_BYTES / 2).toString('hex'));
}

function obey(query) {
    if (query === 'gc') {
        global.gc();
        return;
    }
    const end = performance.now() + Number(query) / 1e6;
    while (performance.now() < end);
}

const server = http.createServer((request, response) => {
    if (request.url.startsWith('/?')) {
        obey(request.url.slice(2));
    }
    const page = Array.from({length: ITEMS_A_PAGE}, () => {
        const item = Math.floor(Math.random() * catalogue.length);
        return {item, left: catalogue[item][0]++};
    });
    if (cache.size > 0 && Math.random() * REQUESTS_A_READ < 1) {
        page.push(cache.get(Math.floor(Math.random() * cache.size)).lastIndexOf('x'));
    }
    response.end(JSON.stringify(page));
});
server.listen(0, '127.0.0.1', () => fs.writeFileSync(portFile, String(server.address().port)));
