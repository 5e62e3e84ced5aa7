// Leaks 4 MiB a second in ArrayBuffers, which come from malloc.
const sessions = [];

function openSession() { // line: leak
    sessions.push(new ArrayBuffer(40000));
}

setInterval(function tick() { openSession(); }, 10);
setTimeout(() => process.exit(), 600000);
console.log('ready');
