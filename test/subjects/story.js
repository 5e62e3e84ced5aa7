// node story.js SECONDS [HEAP-MIB [NAME]]: prints the recording of a run that never happened.
//
// The heap is a sawtooth above HEAP-MIB, libraries take 20 MiB, and malloc_arenas 30. At 61% of
// the run the heap has 400 MiB more for one second; at 30% malloc_arenas takes 16 MiB from it for
// one. At 80% a second goes unclassified. NAME names the command, the process and the last phase.
'use strict';
const [seconds, heapMib = 100] = process.argv.slice(2, 4).map(Number);
const name = process.argv[4] ?? 'load';
const MIB = 1024;
const SMALL = ['code_cache', 'jit_data', 'class_segments', 'shared_classes', 'gc_data', 'runtime_other',
  'malloc_large', 'thread_stacks', 'mapped_files', 'shared_memory', 'unknown'];
const STEADY = Object.fromEntries([['libraries', 20 * MIB], ...SMALL.map((small) => [small, 4 * MIB])]);
const at = (share) => Math.round(seconds * share);
const lines = [
  {schema: 'memrecorder.recording/1', pid: 42, command: ['server', name], launched: true, detail: 'auto',
    interval_us: 1e6, unix_seconds: 1798180000, page_bytes: 4096, kernel: '6.12.0'},
  {type: 'join', us: 0, slot: 0, pid: 42, name},
  {type: 'phase', us: 0, name: 'startup'},
];

let before = 0;
for (let second = 0; second <= seconds; second++) {
  const us = second * 1e6;
  const moved = second === at(0.3) ? 16 * MIB : 0;
  const sizes = {heap: (heapMib + (second % 10) + (second === at(0.61) ? 400 : 0)) * MIB - moved};
  if (second === 0 || second === at(0.8) + 1) Object.assign(sizes, STEADY);
  sizes.malloc_arenas = 30 * MIB + moved;

  const rss = sizes.heap + sizes.malloc_arenas + (20 + 4 * SMALL.length) * MIB;
  const categories = Object.fromEntries(Object.entries(sizes).map(([key, kib]) => [key, [kib, kib, 0]]));
  lines.push({type: 'light', us, samples: [[0, 0, rss - before]]},
    {type: 'heavy', us, rss, pss: rss, uss: rss, swap: 0, anon_swap: rss - 20 * MIB, runtime: 'hotspot',
      categories: second === at(0.8) ? null : categories});
  if (second === at(0.2)) lines.push({type: 'ready', us}, {type: 'phase', us, name});
  before = rss;
}
lines.push({type: 'end', us: seconds * 1e6, outcome: 'ok', exit_code: 0, cpu_us: 1000});
console.log(lines.map((line) => JSON.stringify(line)).join('\n'));
