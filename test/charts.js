// node charts.js [CASE...]: makes recordings in the working directory, has memrecorder draw them,
// and checks the results in one browser. A failed case does not keep the others from running.
'use strict';
const assert = require('node:assert/strict');
const {spawnSync} = require('node:child_process');
const fs = require('node:fs');
const {Browser} = require('./browser');

const [KIB, MIB] = [1024, 1024 ** 2];

function run(program, words, status = 0) {
  const result = spawnSync(program, words, {encoding: 'utf8', maxBuffer: 100 * MIB});
  assert.equal(result.status, status, result.stderr);
  return result.stdout;
}

const story = (...words) => run(process.execPath, [`${__dirname}/subjects/story.js`, ...words]);

// Events have their time in seconds, as `s`.
const recording = (seconds, events) => [
  {schema: 'memrecorder.recording/1', pid: 7, command: ['app'], launched: false, detail: 'full',
    interval_us: 1e6, unix_seconds: 0, page_bytes: 4096, kernel: '6'},
  ...[{type: 'join', s: 0, slot: 0, pid: 7, name: 'app'}, {type: 'light', s: 0, samples: [[0, 0, 100 * KIB]]},
    ...events, {type: 'end', s: seconds, outcome: 'ok', cpu_us: 1}].map(({s, ...event}) => ({...event, us: s * 1e6})),
].map((line) => `${JSON.stringify(line)}\n`).join('');

// 40 seconds of allocations. A site's `live` and `allocated` are functions of the second.
function trackedRecording(sites) {
  const libraryOf = (site) => site.stack[site.blamed ?? 0][1];
  const libraries = [...new Set(sites.map(libraryOf))];
  const origins = [...libraries.map((library) => ({library})), ...sites.map(({stack, blamed = 0}) => ({stack, blamed}))];
  const members = [...libraries.map((library) => sites.filter((site) => libraryOf(site) === library)), ...sites.map((site) => [site])];
  const accountsAt = (s) => members.map((group, id) => {
    const sum = (size) => group.reduce((all, site) => all + (site[size] ?? site.live)(s), 0);
    return [id, sum('live'), Math.ceil(sum('live') / 4096), sum('allocated'), 0, 0];
  });
  return recording(40, [
    ...origins.map((origin, id) => ({type: 'origin', s: 0, id, ...origin})),
    ...Array.from({length: 41}, (_, s) => ({type: 'allocations', s, mode: 'detail', sample_bytes: 1, tracker_bytes: 8192, revision: 1, accounts: accountsAt(s)})),
  ]);
}

// Writes run.html and run.svg, and returns the size of the larger.
function draw(text) {
  fs.writeFileSync('run.jsonl', text);
  return Math.max(...['run.html', 'run.svg'].map((file) => {
    run('memrecorder', ['report', 'run.jsonl', '-o', file]);
    return fs.statSync(file).size;
  }));
}

// Where the plot is on the screen: its zero line spans it.
async function plotOf(browser) {
  const {left, width, y} = await browser.box('#panels .sizes .axis');
  return {x: (share) => left + width * share, y: y - 40};
}

async function valuesAt(browser, share) {
  const {x, y} = await plotOf(browser);
  await browser.mouse('mouseMoved', x(share), y);
  return browser.rows('#tip');
}

const ticksOf = async (browser) => (await browser.texts('#panels .times text')).map(parseFloat);
const topLabelOf = async (browser) => (await browser.texts('#panels .sizes text')).at(-1);
const colorOf = (browser, selector, property) =>
  browser.evaluate((s, p) => getComputedStyle(document.querySelector(s))[p].match(/\d+/g).map(Number), selector, property);

// Linear RGB as each kind of eye sees it: Machado, Oliveira and Fernandes (2009), at full severity.
const VISIONS = {
  trichromacy: [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
  protanopia: [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
  deuteranopia: [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
  tritanopia: [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
};
const TO_XYZ = [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]]; // over white

function cielab(rgb, vision) {
  const times = (rows, v) => rows.map((row) => Math.min(Math.max(row[0] * v[0] + row[1] * v[1] + row[2] * v[2], 0), 1));
  const linear = rgb.map((v) => (v <= 10 ? v / 255 / 12.92 : ((v / 255 + 0.055) / 1.055) ** 2.4));
  const [x, y, z] = times(TO_XYZ, times(vision, linear)).map((t) => (t > 0.008856 ? Math.cbrt(t) : 7.787 * t + 16 / 116));
  return [116 * y - 16, 500 * (x - y), 200 * (y - z)];
}

// What a reader would have to scroll sideways for: the page, or any of its tables.
const cutOff = (browser) => browser.evaluate(() => [document.documentElement, ...document.querySelectorAll('.scroll')]
  .filter((frame) => frame.scrollWidth > frame.clientWidth).map((frame) => frame.closest('section')?.id ?? 'the page'));

const boxesOf = (browser, selector) => browser.evaluate((s) => [...document.querySelectorAll(s)]
  .map((each) => each.getBoundingClientRect().toJSON()).filter(({width}) => width > 0), selector);

const overlap = (boxes) => boxes.some((a, i) => boxes.slice(0, i)
  .some((b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom));

async function checkColors(browser) {
  const names = await browser.texts('#legend button');
  const colors = await Promise.all(names.map((name) => colorOf(browser, `path.${name}`, 'fill')));
  assert.equal(names.length, 14);
  names.push('the paper');
  colors.push(await colorOf(browser, '#charts', 'backgroundColor'));
  for (const [kind, vision] of Object.entries(VISIONS)) {
    const seen = colors.map((color) => cielab(color, vision));
    seen.forEach((a, i) => seen.slice(0, i).forEach((b, j) => {
      const distance = Math.hypot(...a.map((value, k) => value - b[k]));
      const least = i === 14 ? 10 : 15;
      assert.ok(distance >= least, `${names[i]} and ${names[j]} are ${distance} apart in ${kind}`);
    }));
  }
}

const cases = {
  async report(browser) {
    draw(story(100));
    await browser.open('run.html');
    assert.deepEqual(await browser.texts('#panels text.name'), ['startup', 'load', 'peak 595.0 MiB']);
    assert.ok((await browser.texts('#panels .tick')).includes('first response'));
    assert.equal((await browser.rows('#categories')).heap[4], '501.0 MiB');
    assert.equal((await browser.rows('#processes')).load[0], 'pid 42');

    const values = await valuesAt(browser, 0.61);
    assert.deepEqual([values.rss, values.heap, values.libraries], [['595.0 MiB'], ['501.0 MiB'], ['20.0 MiB']]);
    await browser.screenshot('report');
    assert.deepEqual((await valuesAt(browser, 0.805)).heap, ['–'], 'a gap is not a size');

    const whole = await ticksOf(browser);
    const {x, y} = await plotOf(browser);
    await browser.drag(x(0.245), x(0.355), y);
    const zoomed = await ticksOf(browser);
    assert.ok(zoomed[0] >= 25 && zoomed.at(-1) <= 35, `zoomed to ${zoomed}`);
    assert.deepEqual((await valuesAt(browser, 0.5)).malloc_arenas, ['46.0 MiB']);
    assert.equal(await topLabelOf(browser), '200 MiB', 'the scale follows the zoom');
    assert.equal((await browser.box('.peak circle')).width, 0, 'the peak is out of view');
    await browser.screenshot('zoomed');
    await browser.click('#reset');
    assert.deepEqual(await ticksOf(browser), whole);
    await browser.click('.phase rect');
    assert.equal((await ticksOf(browser)).at(-1), 20);
    await browser.press('Escape');
    assert.deepEqual(await ticksOf(browser), whole);
    await browser.press('ArrowRight');
    assert.deepEqual((await browser.rows('#tip')).heap, ['102.0 MiB']);

    await browser.press('+');
    assert.deepEqual([(await ticksOf(browser))[0], (await ticksOf(browser)).length], [30, 10]);
    await browser.press('-');
    assert.deepEqual(await ticksOf(browser), whole);
    await browser.mouse('mouseWheel', x(0.61), y, {deltaX: 0, deltaY: -300, modifiers: 2});
    await browser.until(() => !document.getElementById('reset').hidden);
    assert.ok(Math.abs((await browser.box('.peak circle')).x + 3.5 - x(0.61)) < 3, 'the wheel zooms around the pointer');
    for (const type of ['mousePressed', 'mouseReleased']) await browser.mouse(type, x(0.5), y, {button: 'left', clickCount: 2});
    assert.deepEqual(await ticksOf(browser), whole);

    const stack = await browser.box('path.heap');
    await browser.click('#legend [value=malloc_arenas]');
    assert.equal((await browser.box('path.heap')).height, 0);
    assert.ok((await browser.box('path.malloc_arenas')).height > 300, 'the scale follows what is shown');
    await browser.click('#legend [value=libraries]');
    assert.equal(await topLabelOf(browser), '70 MiB', 'the two are stacked');
    assert.deepEqual(Object.keys(await valuesAt(browser, 0.5)).slice(1), ['rss', 'malloc_arenas', 'libraries']);
    await browser.screenshot('two-categories');
    for (const name of ['malloc_arenas', 'libraries']) await browser.click(`#legend [value=${name}]`);
    assert.deepEqual(await browser.box('path.heap'), stack);

    await browser.open('run.html', {width: 380});
    assert.deepEqual(await cutOff(browser), []);
    const labels = await boxesOf(browser, '.times text');
    assert.ok(labels.length > 2 && !overlap(labels), 'no labels overlap');
    await browser.screenshot('narrow');
    const titleOfPeak = () => getComputedStyle(document.querySelector('#categories tbody tr').cells[5], '::before').content;
    assert.equal(await browser.evaluate(titleOfPeak), '"peak "', 'a figure of a stacked table has its title');
    await browser.send('Emulation.setDeviceMetricsOverride', {width: 1200, height: 1000, deviceScaleFactor: 1, mobile: false});
    await browser.until(() => !document.querySelector('.stacked'));
    assert.equal(await browser.evaluate(titleOfPeak), 'none');

    for (const [scheme, light] of [['light', true], ['dark', false]]) {
      const isLight = async (...what) => (await colorOf(browser, ...what))[1] > 128;
      await browser.open('run.html', {scheme});
      await checkColors(browser);
      assert.deepEqual([await isLight('body', 'backgroundColor'), await isLight('.total', 'stroke')], [light, !light]);
      await browser.click('#theme');
      assert.equal(await isLight('body', 'backgroundColor'), !light);

      await browser.open('run.svg', {scheme, width: 900, height: 480});
      assert.deepEqual([await isLight('.paper', 'fill'), await isLight('.total', 'stroke')], [light, !light]);
      await browser.screenshot(`picture-${scheme}`);
    }
    const [peak, heap] = [await browser.box('.peak circle'), await browser.box('path.heap')];
    assert.ok(Math.abs(peak.y + peak.height / 2 - heap.top) < 1, 'the stack reaches the peak');
  },

  async rounds(browser) {
    const notesAt = async (share) => (await valuesAt(browser, share), browser.texts('#tip p'));
    const heights = (kind) => browser.evaluate((s) => [...document.querySelectorAll(s)]
      .map((bar) => bar.getBoundingClientRect()).filter(({width}) => width > 2).map(({height}) => height), `.event ${kind}`);

    const out = {out: 40 * KIB, in_page_cache: 0, in_swap_cache: 0, in_zram: 0, in_swap: 0};
    draw(recording(100, [
      {type: 'round', s: 30, paged_out: {class_segments: 30 * KIB, libraries: 10 * KIB}, ...out},
      {type: 'round', s: 50, paged_out: {class_segments: 8 * KIB}, refaulted: {class_segments: 8 * KIB, libraries: 2 * KIB}, ...out},
      {type: 'round', s: 70, held: true, refaulted: {class_segments: 2 * KIB}, ...out},
      {type: 'trim', s: 90, released: 5 * KIB},
      {type: 'round', s: 100, last: true, refaulted: {class_segments: KIB}, ...out},
    ]));
    await browser.open('run.svg', {width: 900, height: 560});
    await browser.screenshot('rounds-picture');
    const bars = [await heights('.taken'), await heights('.returned')];
    assert.deepEqual(bars, [[17, 5, 2, 17], [4, 1]], 'three rounds and a trim, and no closing account');

    await browser.open('run.html', {height: 1700});
    assert.deepEqual([await heights('.taken'), await heights('.returned')], bars);
    assert.deepEqual(await notesAt(0.4), []);
    assert.deepEqual(await notesAt(0.7), ['Round held back: 2.0 MiB came back']);
    assert.deepEqual(await notesAt(0.9), ['Trim: 5.0 MiB released']);
    assert.deepEqual(await notesAt(0.5), ['Round: 8.0 MiB paged out, 10.0 MiB came back']);
    await browser.screenshot('rounds');
    assert.deepEqual((await browser.rows('#disclaim')).libraries.slice(1), ['10.0 MiB', '2.0 MiB']);

    const {x, y} = await plotOf(browser);
    await browser.drag(x(0.45), x(0.55), y);
    assert.deepEqual(await heights('.taken'), [5]);

    await browser.open('run.html', {width: 380});
    assert.deepEqual(await cutOff(browser), []);
  },

  async dayOfRounds(browser) {
    const rounds = Array.from({length: 8640}, (_, i) => ({type: 'round', s: 10 * i, paged_out: {libraries: KIB}, refaulted: {libraries: 512}}));
    assert.ok(draw(recording(86400, rounds)) < 200_000);
    await browser.open('run.html');
    await valuesAt(browser, 0.4);
    const [, count, size] = (await browser.texts('#tip p'))[0].match(/^(\d+) rounds: (\d+)\.0 MiB paged out/);
    assert.equal(size, count, 'each round took 1 MiB');
    await browser.screenshot('day-of-rounds');
  },

  // Six hours are thinned to as many samples as a day is.
  async longRun(browser) {
    assert.ok(draw(story(21600)) < 2_000_000);
    await browser.open('run.html');
    assert.deepEqual((await valuesAt(browser, 0.61)).rss, ['600.0 MiB']);
    await browser.screenshot('long-run');
    const heightOf = (path) => browser.evaluate((s) => document.querySelector(s).getBBox().height / 1024, path);
    for (const [name, peak] of [['heap', 506], ['malloc_arenas', 46]]) {
      await browser.click(`#legend [value=${name}]`);
      assert.equal(await heightOf(`path.${name}`), peak, `the peak of ${name} is kept`);
      await browser.click(`#legend [value=${name}]`);
    }
  },

  async comparison(browser) {
    for (const [side, heap] of [['base', 100], ['new', 140]]) {
      for (const kind of ['recordings', 'reports']) fs.mkdirSync(`${kind}/${side}`, {recursive: true});
      for (const more of [0, 1, 2]) {
        fs.writeFileSync(`recordings/${side}/${more}.jsonl`, story(100, heap + more));
        run('memrecorder', ['report', `recordings/${side}/${more}.jsonl`, '-o', `reports/${side}/${more}.json`]);
      }
    }
    for (const file of ['recordings.html', 'reports.html', 'recordings.svg', 'reports.svg']) {
      const [kind] = file.split('.');
      run('memrecorder', ['compare', `${kind}/base`, `${kind}/new`, '-o', file], 1);
    }
    run('memrecorder', ['compare', 'recordings/new', 'recordings/base', '-o', 'shrank.html']);
    run('memrecorder', ['compare', 'recordings/new', 'recordings/new', '-o', 'same.html']);
    fs.writeFileSync('light.jsonl', recording(100, []));
    run('memrecorder', ['compare', 'light.jsonl', 'recordings/new', '--metric', 'rss.mean', '-o', 'unclassified.html'], 1);

    for (const file of ['recordings.html', 'reports.html']) {
      await browser.open(file, {height: 2000});
      assert.deepEqual(await browser.texts('h1 .badge'), ['regressed']);
      const heap = (await browser.rows('#changes'))['heap.mean'];
      assert.deepEqual([heap[2], heap.at(-1)], ['+40.0 MiB', 'regressed']);
      assert.equal((await browser.texts('.mixes span'))[2], '40.0 MiB');
      assert.equal((await browser.texts('#runs tbody tr:first-child .dots i')).length, 6);
      assert.equal((await browser.texts('#panels .plot')).length, file === 'reports.html' ? 0 : 3);
      await browser.screenshot(file);
    }
    await browser.open('recordings.html', {width: 380});
    assert.deepEqual(await cutOff(browser), []);
    await browser.open('recordings.html');
    const values = await valuesAt(browser, 0.45);
    assert.deepEqual([values.rss[2], values.heap[2], values.libraries], ['+40.0 MiB', '+40.0 MiB', ['20.0 MiB', '20.0 MiB', '0 B']]);
    await browser.open('same.html');
    assert.deepEqual((await valuesAt(browser, 0.45)).libraries, ['20.0 MiB', '20.0 MiB', '0 B']);
    await browser.open('unclassified.html');
    assert.deepEqual((await valuesAt(browser, 0.45)).libraries, ['–', '20.0 MiB', '–'], 'not measured is not 0');
    await browser.open('shrank.html');
    assert.deepEqual((await valuesAt(browser, 0.45)).heap[2], '−40.0 MiB');

    for (const file of ['recordings.svg', 'reports.svg']) {
      await browser.open(file, {width: 900, height: 740});
      const keys = await browser.texts('.key');
      assert.equal(keys[keys.indexOf('heap') + 1], '+40.0 MiB');
      await browser.screenshot(file);
    }
  },

  // The heap jumps at steps 5, 7 and 12. The name of step 7 has no room beside that of step 5.
  async sequence(browser) {
    const files = [100, 100, 100, 100, 150, 150, 300, 300, 300, 300, 300, 400].map((heap, i) => {
      const file = `${String(i + 1).padStart(40, '0')}.jsonl`;
      fs.writeFileSync(file, story(10, heap));
      return file;
    });
    for (const file of ['steps.html', 'steps.svg']) {
      run('memrecorder', ['compare', ...files, '--metric', 'heap.mean', '-o', file], 1);
      await browser.open(file);
      const [names, dots] = [await boxesOf(browser, '.name.middle'), await boxesOf(browser, 'circle.peak')];
      const middle = ({left, right}) => (left + right) / 2;
      assert.equal((await boxesOf(browser, 'g > .under')).length, 3);
      assert.equal(names.length, 2);
      assert.ok(Math.abs(middle(names[0]) - middle(dots[4])) < 2, 'a name stands above its step');
      assert.ok(!overlap(names) && names[1].right <= (await browser.box('svg.chart')).right);
    }
    for (const width of [380, 700]) {
      await browser.open('steps.html', {width});
      const ticks = await boxesOf(browser, '#sequence .tick');
      const section = await browser.box('#sequence');
      assert.equal(ticks.length, 15);
      assert.ok(ticks.every(({height, left}) => height >= 10 && left > section.left), `the ticks are legible at ${width} px`);
      assert.ok(!overlap(ticks));
      assert.deepEqual(await cutOff(browser), []);
    }
  },

  async names(browser) {
    const name = '</script><!--<b>"\'&amp;\\x1b';
    draw(story(100, 100, name.replace('\\x1b', '\x1b')));
    await browser.open('run.html');
    assert.deepEqual(await browser.texts('h1'), [`server ${name}`]);
    assert.ok(name in await browser.rows('#processes'));
    assert.ok((await browser.texts('#panels text.name')).includes(name));
    assert.ok(Object.values(await valuesAt(browser, 0.5)).flat().includes(name));
    await browser.open('run.svg');
    assert.deepEqual(await browser.texts('.title, parsererror'), [`server ${name}`]);
  },

  async titles(browser) {
    draw(recording(10, []).replace('["app"]', `["${'W'.repeat(200)}"]`));
    await browser.open('run.svg');
    assert.ok((await browser.box('.title')).right < (await browser.box('.paper')).right, 'a long command fits');

    const copy = `${__dirname}/fixtures/cgroups/jvm-direct`;
    run('memrecorder', ['--cgroup', copy, '--duration', '100ms', '-o', 'cgroup.jsonl']);
    draw(fs.readFileSync('cgroup.jsonl'));
    for (const file of ['run.html', 'run.svg']) {
      await browser.open(file);
      assert.deepEqual(await browser.texts('h1, .title'), ['A cgroup'], 'it has no process to be named after');
    }
  },

  async remedies(browser) {
    const walks = Array.from({length: 31}, (_, s) => {
      const size = (20 + 2 * s) * KIB;
      return {type: 'heavy', s, rss: size, pss: size, runtime: 'native', categories: {malloc_arenas: size},
        counters: {malloc_in_use: [size, 'malloc_arenas'], malloc_free: [0, 'malloc_arenas']}};
    });
    draw(recording(30, walks).replace('["app"]', `["${'W'.repeat(200)}"]`).replace('"launched":false', '"launched":true'));
    await browser.open('run.svg');
    assert.ok((await browser.texts('text')).some((text) => text.includes('--track=detail -- WWW')));
    const paper = await browser.box('.paper');
    assert.ok((await boxesOf(browser, 'text')).every(({right, bottom}) => right < paper.right && bottom < paper.bottom));
    await browser.screenshot('remedy');
  },

  // Both sizes are ties, which the script must round as the tables do.
  async noCategories(browser) {
    draw(recording(10, [{type: 'light', s: 4, samples: [[0, 0, 39.25 * KIB]]}, {type: 'light', s: 8, samples: [[0, 0, KIB / 2]]}]));
    await browser.open('run.html');
    assert.deepEqual(await browser.texts('#panels text.name'), ['peak 139.8 MiB']);
    assert.deepEqual(await browser.texts('.layer'), []);
    assert.ok((await browser.texts('.tile b')).includes('139.8 MiB'));
    assert.deepEqual([(await valuesAt(browser, 0.4)).rss, (await valuesAt(browser, 0.8)).rss], [['139.2 MiB'], ['139.8 MiB']]);
  },

  async owners(browser) {
    const status = async () => (await browser.texts('#flame-status'))[0];
    const boxes = () => browser.texts('#flame button');

    const main = ['main', 'app', '/src/app.c', 9];
    draw(trackedRecording([
      {stack: [['strdup', 'libc.so.6'], ['lookup', 'libcache.so', '/src/cache.c', 42], ['serve', 'app', '/src/app.c', 30], main],
        blamed: 1, live: (s) => s * MIB},
      {stack: [['load_tables', 'app', '/src/app.c', 20], main], live: (s) => (s > 0 ? 100 * MIB : 0)},
      {stack: [['buffers', 'app', '/src/app.c', 20], main], live: (s) => (s % 4) * MIB, allocated: (s) => s * 50 * MIB},
      {stack: [['0x1a2b', 'libzip.so'], ['serve', 'app', '/src/app.c', 31], main], live: (s) => (s * 2 + (s % 2) * 3) * MIB},
    ]));
    await browser.open('run.html', {height: 2400});
    assert.deepEqual(await browser.texts('#suspects summary'),
      ['lookup at cache.c:42 in libcache.so < serve < main', 'libzip.so+0x1a2b < serve < main']);
    assert.deepEqual((await browser.rows('#libraries'))['libcache.so'].slice(1, 4), ['40.0 MiB', '10240', '+1.0 MiB/s']);
    assert.deepEqual(await browser.texts('.owners:not([hidden]) .key'), ['app100.0 MiB', 'libzip.so80.0 MiB', 'libcache.so40.0 MiB']);
    await browser.screenshot('owners');

    await browser.click('#malloc .tools button:last-child');
    const {left, width, y} = await browser.box('.owners:not([hidden]) .sizes .axis');
    await browser.mouse('mouseMoved', left + width / 4, y - 40);
    assert.ok((await browser.texts('.key')).includes('lookup at cache.c:42 in libcache.so10.0 MiB'));

    assert.deepEqual(await boxes(), ['all', 'main', 'serve', 'libzip.so+0x1a2b', 'lookup', 'strdup', 'load_tables at app.c:20']);
    await browser.click('#flame-search');
    await browser.send('Input.insertText', {text: 'CACHE.c'});
    assert.deepEqual(await browser.texts('#flame .found'), ['lookup']);
    assert.equal(await status(), 'Matched: 40.0 MiB, 18.2%');
    await browser.click('#flame .found');
    assert.deepEqual(await boxes(), ['all', 'main', 'serve', 'lookup', 'strdup']);
    assert.equal((await browser.box('#flame .found')).width, (await browser.box('#flame')).width);
    await browser.press('Escape');
    assert.equal((await boxes()).length, 7);
    await browser.click('#flames [value="1"]');
    assert.equal((await boxes())[2], 'buffers at app.c:20');

    const light = await colorOf(browser, '#flame span', 'color');
    await browser.click('#theme');
    assert.ok((await colorOf(browser, '#flame span', 'color'))[0] > light[0] + 150);
    await browser.click('#suspects summary');
    await browser.screenshot('owners-dark');

    await browser.open('run.html', {width: 380});
    assert.deepEqual(await cutOff(browser), []);
  },

  async flameColors(browser) {
    draw(trackedRecording(Array.from({length: 9}, (_, i) => ({stack: [[`f${i}`, `lib${i}.so`]], live: () => (i + 1) * MIB}))));
    await browser.open('run.html');
    const [all, ...largestFirst] = await browser.evaluate(() =>
      [...document.querySelectorAll('#flame button')].map((box) => getComputedStyle(box).color));
    assert.equal(new Set([all, ...largestFirst.slice(0, 7)]).size, 8);
    assert.deepEqual(largestFirst.slice(7), [all, all], 'no colour stands for two libraries');
  },

  async plainOwners(browser) {
    const stack = [['</script><img src=x>;\x1b[2J\n|`', '<b>lib', '<i>.c', 1], ['é'.repeat(300), 'app']];
    draw(trackedRecording([{stack, live: (s) => s * 1024 * MIB}]));
    await browser.open('run.html');
    assert.deepEqual(await browser.texts('img, .origin b, .origin i, #flame b, #flame i'), []);
    for (const selector of ['#suspects summary', '#flame button:last-child']) {
      assert.match((await browser.texts(selector))[0], /^<\/script><img src=x>;\\x1b.* at <i>\.c:1/);
    }
    assert.deepEqual(await browser.texts('.owners:not([hidden]) .key span'), ['<b>lib']);
    assert.ok(await browser.evaluate(() => document.querySelector('path.owner0').getBBox().height <= 1e9), 'Chromium can paint it');
  },
};

(async () => {
  const browser = await Browser.start();
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(cases)) {
    try {
      await cases[name](browser);
      assert.deepEqual(browser.errors.splice(0), []);
      assert.deepEqual(browser.requests.splice(0).filter((url) => !/^file:.*\.(html|svg)$/.test(url)), []);
    } catch (error) {
      console.error(`${name} failed:`, error);
      process.exitCode = 1;
    }
  }
  await browser.stop();
})();
