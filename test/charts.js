// node charts.js CASE [ARGUMENT]: the browser's half of charts.bats, run among the files it made.
'use strict';
const assert = require('node:assert/strict');
const {Browser} = require('./browser');

// Where the plot is on the screen: its zero line spans it.
async function plotOf(browser) {
  const {left, width, y} = await browser.box('#panels .axis');
  return {x: (share) => left + width * share, y: y - 40};
}

async function valuesAt(browser, share) {
  const {x, y} = await plotOf(browser);
  await browser.mouse('mouseMoved', x(share), y);
  return browser.rows('#tip');
}

const ticksOf = async (browser) => (await browser.texts('.time')).map(parseFloat);
const colorOf = (browser, selector, property) =>
  browser.ask((s, p) => getComputedStyle(document.querySelector(s))[p].match(/\d+/g).map(Number), selector, property);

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

async function checkColors(browser) {
  const names = await browser.texts('#legend button');
  const colors = await Promise.all(names.map((name) => colorOf(browser, `.layer.${name}`, 'fill')));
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
    await browser.click('#reset');
    assert.deepEqual(await ticksOf(browser), whole);
    await browser.click('.phase');
    assert.equal((await ticksOf(browser)).at(-1), 20);
    await browser.press('Escape');
    assert.deepEqual(await ticksOf(browser), whole);
    await browser.press('ArrowRight');
    assert.deepEqual((await browser.rows('#tip')).heap, ['102.0 MiB']);

    await browser.click('#legend [value=malloc_arenas]');
    assert.equal((await browser.texts('.layer')).length, 1);
    assert.ok((await browser.box('.layer')).height > 300, 'the scale follows what is shown');

    await browser.open('run.html', {width: 380});
    assert.equal(await browser.ask(() => document.documentElement.scrollWidth), 380);
    await browser.screenshot('narrow');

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
    const [peak, heap] = [await browser.box('.peak'), await browser.box('path.heap')];
    assert.ok(Math.abs(peak.y + peak.height / 2 - heap.top) < 1, 'the stack reaches the peak');
  },

  async rounds(browser) {
    const notesAt = async (share) => (await valuesAt(browser, share), browser.texts('#tip p'));
    const heights = (selector) => browser.ask(
      (s) => [...document.querySelectorAll(s)].map((bar) => bar.getBBox().height), selector);

    await browser.open('run.svg', {width: 900, height: 560});
    await browser.screenshot('rounds-picture');
    const bars = [await heights('path.taken'), await heights('path.returned')];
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
  },

  async dayOfRounds(browser) {
    await browser.open('run.html');
    await valuesAt(browser, 0.4);
    const [, count, size] = (await browser.texts('#tip p'))[0].match(/^(\d+) rounds: (\d+)\.0 MiB paged out/);
    assert.equal(size, count, 'each round took 1 MiB');
    await browser.screenshot('day-of-rounds');
  },

  async day(browser) {
    await browser.open('run.html');
    assert.deepEqual((await valuesAt(browser, 0.61)).rss, ['598.0 MiB']);
    await browser.screenshot('day');
    const highest = await browser.ask(() => Object.fromEntries(
      JSON.parse(document.getElementById('data').textContent)[0].layers.map(({name, kib}) => [name, Math.max(...kib) / 1024])));
    assert.deepEqual([highest.heap, highest.malloc_arenas], [504, 46]);
  },

  async comparison(browser) {
    for (const file of ['recordings.html', 'reports.html']) {
      await browser.open(file, {height: 2000});
      assert.deepEqual(await browser.texts('h1 .badge'), ['regressed']);
      const heap = (await browser.rows('#changes'))['heap.mean'];
      assert.deepEqual([heap[2], heap.at(-1)], ['+40.0 MiB', 'regressed']);
      assert.equal((await browser.texts('.mixes span'))[2], '40.0 MiB');
      assert.equal((await browser.texts('#runs tbody tr:first-child .dots i')).length, 6);
      assert.equal((await browser.texts('#panels svg.chart')).length, file === 'reports.html' ? 0 : 3);
      await browser.screenshot(file);
    }
    await browser.open('recordings.html');
    const values = await valuesAt(browser, 0.45);
    assert.deepEqual([values.rss[2], values.heap[2], values.libraries], ['+40.0 MiB', '+40.0 MiB', ['20.0 MiB', '20.0 MiB', '0']]);

    for (const file of ['recordings.svg', 'reports.svg']) {
      await browser.open(file, {width: 900, height: 740});
      const keys = await browser.texts('.key');
      assert.equal(keys[keys.indexOf('heap') + 1], '+40.0 MiB');
      await browser.screenshot(file);
    }
  },

  async names(browser, name) {
    await browser.open('run.html');
    assert.deepEqual(await browser.texts('h1'), [`server ${name}`]);
    assert.ok(name in await browser.rows('#processes'));
    assert.ok((await browser.texts('#panels text.name')).includes(name));
    assert.ok(Object.values(await valuesAt(browser, 0.5)).flat().includes(name));
    await browser.open('run.svg');
    assert.deepEqual(await browser.texts('.title, parsererror'), [`server ${name}`]);
  },

  async real(browser, peak) {
    await browser.open('run.html');
    assert.deepEqual(await browser.texts('#panels text.name'), [`peak ${peak}`]);
    assert.deepEqual(await browser.texts('.layer'), []);
    assert.ok((await browser.texts('.tile b')).includes(peak));
  },

  async owners(browser) {
    const status = async () => (await browser.texts('#flame-status'))[0];
    const boxes = () => browser.texts('#flame button');

    await browser.open('run.html', {height: 2400});
    assert.deepEqual(await browser.texts('#suspects summary'),
      ['lookup at cache.c:42 in libcache.so < serve < main', 'libzip.so+0x1a2b < serve < main']);
    assert.deepEqual((await browser.rows('#libraries'))['libcache.so'].slice(1, 4), ['40.0 MiB', '10240', '+1.0 MiB/s']);
    assert.deepEqual(await browser.texts('.key'), ['app100.0 MiB', 'libzip.so80.0 MiB', 'libcache.so40.0 MiB']);
    await browser.screenshot('owners');

    await browser.click('#owner-views button:last-child');
    const {left, width, y} = await browser.box('#owner-chart .axis');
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
    assert.ok(await browser.ask(() => document.documentElement.scrollWidth <= innerWidth), 'it fits a phone');
  },

  async plainOwners(browser) {
    await browser.open('run.html');
    assert.deepEqual(await browser.texts('img, .origin b, .origin i, #flame b, #flame i'), []);
    for (const selector of ['#suspects summary', '#flame button:last-child']) {
      assert.match((await browser.texts(selector))[0], /^<\/script><img src=x>;\\x1b.* at <i>\.c:1/);
    }
    assert.deepEqual(await browser.texts('.key span'), ['<b>lib']);
  },
};

(async () => {
  const browser = await Browser.start();
  try {
    await cases[process.argv[2]](browser, process.argv[3]);
    assert.deepEqual(browser.errors, []);
    assert.deepEqual(browser.requests.filter((url) => !/^file:.*\.(html|svg)$/.test(url)), []);
  } finally {
    await browser.stop();
  }
})();
