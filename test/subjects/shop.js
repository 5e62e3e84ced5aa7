// An HTTP server on loopback for a load generator.
//
//     node shop.js PORT-FILE HEAP-KIB
//
// It holds a catalogue of HEAP-KIB. Once it listens it writes its port to the file. Each response
// lists some of the catalogue.
'use strict';

const fs = require('fs');
const http = require('http');

const ITEMS_A_PAGE = 20;
const [portFile, heapKib] = process.argv.slice(2);
const catalogue = Array.from({length: Number(heapKib)}, () => new Array(122).fill(0));

const server = http.createServer((request, response) => {
    const page = Array.from({length: ITEMS_A_PAGE}, () => {
        const item = Math.floor(Math.random() * catalogue.length);
        return {item, left: catalogue[item][0]++};
    });
    response.end(JSON.stringify(page));
});
server.listen(0, '127.0.0.1', () => fs.writeFileSync(portFile, String(server.address().port)));
