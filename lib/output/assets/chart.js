// Draws one chart over time, as lib/output/svg/plot.c does for the picture. It keeps no state.

/**
 * What lib/output/html/page.c writes. Times are microseconds and sizes KiB. A null size opens a
 * gap, and the sample before it holds until then.
 * @typedef {{us: number[], kib: (number | null)[]}} Samples
 * @typedef {{name: string, kib: number[]}} Layer has a size for each sample of the stack
 * @typedef {{us: number, label: string}} Mark
 * @typedef {{us: number, endUs: number, rise: number, drop: number, label: string}} Tick in pixels
 * @typedef {{name: string, ticks: Tick[]}} Lane rounds of disclaim, or trims
 * @typedef {{title: string | null, metric: string, signs: boolean, us: number, peakUs: number,
 *            peakKib: number, phases: Mark[], marks: Mark[], lanes: Lane[], line: Samples,
 *            stack: Samples, layers: Layer[]}} Panel
 *
 * @typedef {{from: number, to: number, only: Set<string>}} View all layers if `only` is empty
 * @typedef {{low: number, high: number}} Extent
 * @typedef {{left: number, right: number, top: number, bottom: number,
 *            x: (us: number) => number, y: (kib: number) => number}} Frame
 */

const SIZE_UNITS = ['KiB', 'MiB', 'GiB', 'TiB'];
const LEFT = 66;
const RIGHT = 16;
const CHARACTER_PIXELS = 7;
const HEADROOM = 1.1; // for the peak's label
const CAPTIONED_MARKS_MAX = 3;
const LANE = 40; // pixels, as in lib/output/lanes.c

/** @type {(kib: number) => number} */
const powerOf = (kib) => Math.min(Math.max(Math.floor(Math.log2(Math.abs(kib)) / 10), 0), 3);

/** @type {(value: number, signs: boolean) => string} */
const signOf = (value, signs) => (value < 0 ? '−' : signs && value > 0 ? '+' : '');

/** @type {(kib: number | null, signs?: boolean) => string} */
function sizeText(kib, signs = false) {
  if (kib === null) return '–';
  if (kib === 0) return '0';
  const power = powerOf(kib);
  const decimals = power > 1 ? 2 : 1;
  const scaled = (Math.abs(kib) / 1024 ** power) * 10 ** decimals;
  // A tie goes to the even digit, as in the tables, which printf wrote.
  const rounded = scaled % 2 === 0.5 ? Math.floor(scaled) : Math.round(scaled);
  const digits = (rounded / 10 ** decimals).toFixed(decimals);
  return `${signOf(kib, signs)}${digits} ${SIZE_UNITS[power]}`;
}

/**
 * A time, with the digits that tell it from one `step` away: 2.5 s, 4m 30s, 1d 2h.
 * @type {(us: number, step: number) => string}
 */
function timeText(us, step) {
  const decimals = Math.min(Math.max(Math.ceil(6 - Math.log10(step) - 1e-9), 0), 6);
  const all = Number((us / 1e6).toFixed(decimals));
  if (all < 60) return `${all} s`;
  const parts = [all / 86400, (all / 3600) % 24, (all / 60) % 60].map(Math.floor);
  return [...parts, Number((all % 60).toFixed(decimals))]
    .flatMap((count, i) => (count ? [count + 'dhms'[i]] : []))
    .join(' ');
}

/**
 * The first of 1, 2, 5, 10 and so on that is at least `least`.
 * @type {(least: number) => number}
 */
function roundStep(least) {
  const ten = 10 ** Math.ceil(Math.log10(least));
  return [ten / 5, ten / 2].find((step) => step >= least) ?? ten;
}

/** @type {(least: number) => number} */
function timeStep(least) {
  if (least <= 10e6) return roundStep(least);
  const seconds = [15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
  return 1e6 * (seconds.find((step) => step * 1e6 >= least) ?? 86400 * roundStep(least / 86400e6));
}

/**
 * The index of the last time that is not after `us`; -1 if there is none.
 * @type {(times: number[], us: number) => number}
 */
function indexAt(times, us) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= us) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/**
 * The samples in view, with one more at each end so that lines reach the edges.
 * @type {(samples: Samples, view: View) => number[]}
 */
function indicesIn(samples, view) {
  const first = Math.max(indexAt(samples.us, view.from) - 1, 0);
  const end = Math.min(indexAt(samples.us, view.to) + 2, samples.us.length);
  return Array.from({length: end - first}, (_, i) => first + i);
}

/** @type {(panel: Panel, view: View) => Layer[]} */
const layersIn = (panel, view) => panel.layers.filter(({name}) => !view.only.size || view.only.has(name));

/**
 * The outer edge of layers that are stacked above zero (side 1) or below it (-1).
 * @type {(layers: Layer[], index: number, side: number) => number}
 */
const edge = (layers, index, side) =>
  side * layers.reduce((sum, layer) => sum + Math.max(side * layer.kib[index], 0), 0);

/** @type {(panel: Panel, view: View) => boolean} */
const showsPeak = (panel, view) =>
  panel.peakKib > 0 && !view.only.size && panel.peakUs >= view.from && panel.peakUs <= view.to;

/** @type {(panels: Panel[], view: View) => Extent} */
function extentOf(panels, view) {
  const sizes = panels.flatMap((panel) => {
    const layers = layersIn(panel, view);
    return [
      ...indicesIn(panel.stack, view).flatMap((i) => [edge(layers, i, 1), edge(layers, i, -1)]),
      ...(view.only.size ? [] : indicesIn(panel.line, view).map((i) => panel.line.kib[i] ?? 0)),
      showsPeak(panel, view) ? panel.peakKib : 0,
    ];
  });
  const low = HEADROOM * sizes.reduce((a, b) => Math.min(a, b), 0);
  return {low, high: Math.max(HEADROOM * sizes.reduce((a, b) => Math.max(a, b), 0), low + 8)};
}

/**
 * @type {(parent: Element, tag: string, attributes: Record<string, string | number>,
 *         text?: string) => SVGElement}
 */
function shape(parent, tag, attributes, text = '') {
  const made = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return parent.appendChild(made);
}

/** @type {(svg: Element, frame: Frame, view: View, extent: Extent, signs: boolean) => void} */
function drawAxes(svg, {left, right, top, bottom, x, y}, view, {low, high}, signs) {
  const least = (high - low) / ((bottom - top) / 36);
  const power = powerOf(least * 2);
  const step = roundStep(least / 1024 ** power);
  for (let i = Math.ceil(low / 1024 ** power / step); i * step * 1024 ** power <= high; i++) {
    const level = y(i * step * 1024 ** power);
    const text = `${signOf(i, signs)}${Number(Math.abs(i * step).toFixed(1))} ${SIZE_UNITS[power]}`;
    shape(svg, 'path', {class: i ? 'grid' : 'axis', d: `M${left} ${level}H${right}`});
    shape(svg, 'text', {class: 'tick end', x: left - 8, y: level + 4}, i ? text : '0');
  }

  const tick = timeStep(((view.to - view.from) * 90) / (right - left));
  for (let i = Math.ceil(view.from / tick); i * tick <= view.to; i++) {
    const at = x(i * tick);
    shape(svg, 'path', {class: 'axis', d: `M${at} ${bottom}v4`});
    shape(svg, 'text', {class: 'tick middle time', x: at, y: bottom + 18}, timeText(i * tick, tick));
  }
}

/**
 * A path's data: one piece between each two gaps. If `filled`, each comes down to zero.
 * @type {(frame: Frame, samples: Samples, view: View, size: (index: number) => number,
 *         filled: boolean) => string}
 */
function pieces({x, y}, samples, view, size, filled) {
  const close = filled ? `V${y(0)}Z` : '';
  let data = '';
  let open = false;
  for (const i of indicesIn(samples, view)) {
    const at = x(samples.us[i]).toFixed(1);
    const gap = samples.kib[i] === null;
    if (gap) data += open ? `H${at}${close}` : '';
    else data += `${open ? ' ' : filled ? `M${at} ${y(0)} ` : 'M'}${at} ${y(size(i)).toFixed(1)}`;
    open = !gap;
  }
  return open ? data + close : data;
}

/**
 * Each layer reaches to zero and the next is painted over it, which leaves no seams.
 * @type {(svg: Element, frame: Frame, panel: Panel, view: View) => void}
 */
function drawCurves(svg, frame, panel, view) {
  const {line, stack} = panel;
  const width = frame.right - frame.left;
  const box = {x: frame.left, width, height: frame.bottom + 1};
  const clipped = shape(svg, 'svg', {...box, viewBox: `${box.x} 0 ${width} ${box.height}`});
  const total = (/** @type {number} */ i) => line.kib[i] ?? 0;

  if (!view.only.size) shape(clipped, 'path', {class: 'under', d: pieces(frame, line, view, total, true)});
  layersIn(panel, view).forEach((layer, depth, layers) => {
    const inner = layers.slice(depth);
    const sides = (panel.signs ? [1, -1] : [1]).map((side) =>
      pieces(frame, stack, view, (i) => edge(inner, i, side), true));
    shape(clipped, 'path', {class: `layer ${layer.name}`, d: sides.join('')});
  });
  if (view.only.size) return;
  const dense = indicesIn(line, view).length > 2 * width;
  shape(clipped, 'path', {class: dense ? 'total dense' : 'total', d: pieces(frame, line, view, total, false)});
}

/** @type {(svg: Element, frame: Frame, panel: Panel, view: View) => void} */
function drawPhases(svg, {top, bottom, x}, panel, view) {
  panel.phases.forEach(({us, label}, i) => {
    const end = panel.phases[i + 1]?.us ?? panel.us;
    if (end <= view.from || us >= view.to) return;
    const left = x(Math.max(us, view.from));
    const width = Math.max(x(Math.min(end, view.to)) - left - 2, 0.5);
    const box = {class: 'phase', x: left, y: top - 22, width, height: 18, rx: 4};
    shape(shape(svg, 'rect', {...box, 'data-from': us, 'data-to': end}), 'title', {}, label);
    if (us > view.from) shape(svg, 'path', {class: 'border', d: `M${left} ${top}V${bottom}`});

    const room = Math.floor((width - 8) / CHARACTER_PIXELS);
    const letters = [...label];
    const text = letters.length > room ? `${letters.slice(0, room - 1).join('')}…` : label;
    if (room >= 3) shape(svg, 'text', {class: 'name', x: left + 6, y: top - 9}, text);
  });
}

/**
 * A text beside a point, on the side that has more room.
 * @type {(svg: Element, frame: Frame, style: string, x: number, y: number, text: string) => void}
 */
function caption(svg, frame, style, x, y, text) {
  const leftward = x > (frame.left + frame.right) / 2;
  shape(svg, 'text', {class: leftward ? `${style} end` : style, x: leftward ? x - 8 : x + 8, y}, text);
}

/** @type {(svg: Element, frame: Frame, panel: Panel, view: View) => void} */
function drawMarks(svg, frame, panel, view) {
  const marks = panel.marks.filter(({us}) => us >= view.from && us <= view.to);
  for (const {us, label} of marks) {
    const [x, y] = [frame.x(us), frame.bottom + 24];
    shape(svg, 'path', {class: 'mark', d: `M${x} ${y}l4 8h-8z`});
    if (marks.length <= CAPTIONED_MARKS_MAX) caption(svg, frame, 'tick', x, y + 8, label);
  }
  if (showsPeak(panel, view)) {
    const [x, y] = [frame.x(panel.peakUs), frame.y(panel.peakKib)];
    shape(svg, 'circle', {class: 'peak', cx: x, cy: y, r: 3.5});
    caption(svg, frame, 'name', x, y - 7, `peak ${sizeText(panel.peakKib)}`);
  }
}

/** @type {(svg: Element, frame: Frame, lane: Lane, view: View, y: number) => void} */
function drawLane(svg, {left, right, x}, lane, view, y) {
  shape(svg, 'path', {class: 'grid', d: `M${left} ${y}H${right}`});
  shape(svg, 'text', {class: 'tick end', x: left - 8, y: y + 4}, lane.name);
  for (const {us, endUs, rise, drop} of lane.ticks) {
    if (endUs < view.from || us > view.to) continue;
    const start = x(Math.max(us, view.from));
    const box = {x: start - 1.5, width: x(Math.min(endUs, view.to)) - start + 3};
    shape(svg, 'rect', {...box, class: 'taken', y: y - rise, height: rise});
    if (drop) shape(svg, 'rect', {...box, class: 'returned', y: y + 1, height: drop});
  }
}

/**
 * Appends the chart to `parent`, as wide as that is.
 * @type {(parent: Element, panel: Panel, view: View, extent: Extent, height: number) =>
 *        {svg: SVGElement, frame: Frame}}
 */
function drawPanel(parent, panel, view, extent, height) {
  const width = Math.max(parent.clientWidth, 200);
  const top = panel.phases.length ? 28 : 10;
  /** @type {Frame} */
  const frame = {
    left: LEFT,
    right: width - RIGHT,
    top,
    bottom: top + height,
    x: (us) => LEFT + ((width - LEFT - RIGHT) * (us - view.from)) / (view.to - view.from),
    y: (kib) => top + (height * (extent.high - kib)) / (extent.high - extent.low),
  };
  const lanesTop = frame.bottom + (panel.marks.length ? 36 : 24);
  const svg = shape(parent, 'svg', {class: 'chart', width, height: lanesTop + LANE * panel.lanes.length});
  drawAxes(svg, frame, view, extent, panel.signs);
  drawCurves(svg, frame, panel, view);
  drawPhases(svg, frame, panel, view);
  drawMarks(svg, frame, panel, view);
  panel.lanes.forEach((lane, i) => drawLane(svg, frame, lane, view, lanesTop + (i + 0.5) * LANE));
  return {svg, frame};
}
