// Makes the plots of lib/output/web/plot.c interactive. It reads its values from their paths, and
// zooms by moving what is already drawn. A time is in the units of the curves, from 0 to END.

/**
 * @typedef {{x: number, y: number, move: string}} Point in bytes; `move` is 'm' where a piece begins
 * @typedef {{path: SVGElement, name: string, sizes: number[]}} Layer with its own size at each point
 * @typedef {{points: Point[], layers: Layer[], edge: number[]}} Stack `edge` is of the shown layers
 * @typedef {{node: SVGElement, from: number, to: number, label: string}} Timed
 */

const END = 1e7;
const SPAN_MIN = 100; // Further in, the browser's floats could not place a curve.
const HEADROOM = 1.1; // for the peak's label
const HEIGHT_MIN = 8192; // bytes
const CHARACTER_PIXELS = 7;
const SNAP_PIXELS = 4;
const DRAG_PIXELS = 6;
const TIME_UNITS_US = [1, 1e6, 60e6, 3600e6, 86400e6];

/** @type {(parent: Element, selector: string) => SVGElement[]} */
const shapes = (parent, selector) => /** @type {SVGElement[]} */ ([...parent.querySelectorAll(selector)]);

/** @type {(node: Element, attributes: Record<string, string | number>) => void} */
const set = (node, attributes) => Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, `${value}`));

/**
 * Returns the ticks of a zoomed axis, which only the browser can know. They follow the rule of
 * choose_step() in plot.c: 1, 2, 5, 10 or more of a unit, and at least `least` apart.
 * @type {(low: number, high: number, least: number, units: number[]) => {values: number[], step: number, power: number}}
 */
function ticksOf(low, high, least, units) {
  const power = Math.max(units.filter((unit) => unit < 2 * least).length - 1, 0);
  const ten = units[power] * 10 ** Math.ceil(Math.log10(Math.max(least / units[power], 1)));
  const step = [ten / 5, ten / 2].find((size) => size >= Math.max(least, units[power])) ?? ten;
  const first = Math.ceil(low / step);
  return {values: Array.from({length: Math.floor(high / step) - first + 1}, (_, i) => (first + i) * step), step, power};
}

/**
 * Returns the index of the sample nearest to a moment, or -1 in a gap.
 * @type {(points: Point[], x: number) => number}
 */
function nearest(points, x) {
  const after = points.findIndex((point) => point.x >= x);
  if (after < 0 || (points[after].move && points[after].x > x)) return -1;
  // A filled piece begins with a point at zero, below its first sample.
  if (points[after].move) return points[after + 1].x === x ? after + 1 : after;
  return points[after].x - x < x - points[after - 1].x ? after : after - 1;
}

class Plot {
  /** @param {SVGElement} svg */
  constructor(svg) {
    this.svg = svg;
    this.title = svg.previousElementSibling?.textContent ?? '';
    this.signs = svg.classList.contains('signs');
    this.unit = Number(svg.dataset.unit);
    this.usPerX = Math.max(Number(svg.dataset.us), 1) / END;
    this.line = this.pointsOf(shapes(svg, '.total')[0]);
    this.stacks = ['.above', '.below'].map((side) => this.stackOf(shapes(svg, side)));
    /** @type {Timed[]} */
    this.timed = shapes(svg, '.timed').map((node) => {
      const from = parseFloat(node.getAttribute('x') ?? '');
      const to = Number(node.dataset.to ?? from);
      return {node, from: (from * END) / 100, to: (to * END) / 100, label: node.querySelector('title')?.textContent ?? ''};
    });
    this.axes = shapes(svg, '.sizes, .times').map((group) => ({group, whole: [...group.children]}));
    svg.insertAdjacentHTML('beforeend', '<line class="cursor"/><rect class="selection" height="100%"/>');
    this.cursor = shapes(svg, '.cursor')[0];
    this.selection = shapes(svg, '.selection')[0];
  }

  /** @type {(path: Element) => Point[]} */
  pointsOf(path) {
    let [x, y] = [0, 0];
    return [...(path.getAttribute('d') ?? '').matchAll(/(m?)(-?\d+) (-?\d+)/g)]
      .map(([, move, dx, dy]) => ({move, x: (x += Number(dx)), y: (y -= Number(dy) * this.unit)}));
  }

  /**
   * Each layer's path runs along the outer edge of it and all later layers.
   * @type {(paths: SVGElement[]) => Stack}
   */
  stackOf(paths) {
    const edges = paths.map((path) => this.pointsOf(path));
    const layers = paths.map((path, i) =>
      ({path, name: path.classList[1], sizes: edges[i].map(({y}, k) => y - (edges[i + 1]?.[k].y ?? 0))}));
    return {points: edges[0] ?? [], layers, edge: (edges[0] ?? []).map(({y}) => y)};
  }

  /** @type {(kind: string) => Timed[]} */
  all = (kind) => this.timed.filter(({node}) => node.classList.contains(kind));

  /** @type {(x: number) => number} */
  totalAt = (x) => this.line[nearest(this.line, x)]?.y ?? NaN;

  /** @type {(name: string, x: number) => number} */
  layerAt(name, x) {
    const index = nearest(this.stacks[0].points, x);
    const parts = this.stacks.flatMap(({layers}) => layers.filter((layer) => layer.name === name));
    return index < 0 ? NaN : parts.reduce((sum, {sizes}) => sum + sizes[index], 0);
  }

  /**
   * Restacks the layers that `only` names; all of them if it is empty.
   * @param {Set<string>} only
   */
  isolate(only) {
    for (const {points, layers, edge} of this.stacks) {
      edge.fill(0);
      for (const {path, name, sizes} of [...layers].reverse()) {
        const shown = !only.size || only.has(name);
        if (shown) sizes.forEach((size, k) => (edge[k] += size));
        set(path, {d: shown ? points.map(({move, x}, k) => `${move ? 'M' : ' '}${x} ${-edge[k] / this.unit}`).join('') : ''});
      }
    }
    for (const node of shapes(this.svg, '.under, .total, .peak')) node.style.visibility = only.size ? 'hidden' : '';
  }

  /**
   * Returns the sizes that are in view, with one more sample at each end, where a line meets the edge.
   * @type {(from: number, to: number, isolated: boolean) => number[]}
   */
  sizesIn(from, to, isolated) {
    /** @type {(points: Point[]) => (size: number, k: number) => boolean} */
    const inView = (points) => (_, k) => (points[k + 1] ?? points[k]).x >= from && (points[k - 1] ?? points[k]).x <= to;
    const layers = this.stacks.flatMap(({points, edge}) => edge.filter(inView(points)));
    const peaks = this.all('peak').filter((peak) => peak.from >= from && peak.from <= to);
    if (isolated) return layers;
    return layers.concat(this.line.map(({y}) => y).filter(inView(this.line)), peaks.map(({node}) => Number(node.dataset.size) * this.unit));
  }

  /**
   * Fills an axis with copies of its first tick, or without `ticks` restores it.
   * @type {(axis: number, ticks: {at: Record<string, string>, text: string}[] | false) => void}
   */
  relabel(axis, ticks) {
    const {group, whole} = this.axes[axis];
    group.replaceChildren(...(ticks ? ticks.map(({at, text}) => {
      const tick = /** @type {Element} */ (whole[0].cloneNode(true));
      set(tick, at);
      if (at.y) set(tick.children[0], {class: text === '0' ? 'axis' : 'grid'});
      tick.children[1].textContent = text;
      return tick;
    }) : whole));
  }

  /**
   * Shows a stretch of time, on a scale that holds all of `peers` in that time.
   * @type {(from: number, to: number, isolated: boolean, peers: Plot[]) => void}
   */
  show(from, to, isolated, peers) {
    const {svg, unit, usPerX} = this;
    const sizes = peers.flatMap((peer) => peer.sizesIn(from, to, isolated));
    const low = HEADROOM * sizes.reduce((a, b) => Math.min(a, b), 0);
    const high = Math.max(HEADROOM * sizes.reduce((a, b) => Math.max(a, b), 0), low + HEIGHT_MIN);
    const {width, height} = svg.getBoundingClientRect();
    const zoomed = to - from < END;
    const across = (/** @type {number} */ x) => (100 * (x - from)) / (to - from);
    const down = (/** @type {number} */ bytes) => `${(100 * (high - bytes)) / (high - low)}%`;

    svg.classList.toggle('zoomed', zoomed);
    set(shapes(svg, '.curves')[0], {viewBox: `${from} ${-high / unit} ${to - from} ${(high - low) / unit}`});
    shapes(svg, '.total')[0].classList.toggle('dense', this.line.filter(({x}) => x >= from && x <= to).length > 2 * width);

    const rows = ticksOf(low, high, ((high - low) * 36) / height, SIZE_UNITS.map((_, power) => 1024 ** power));
    const times = ticksOf(from * usPerX, to * usPerX, ((to - from) * usPerX * 90) / width, TIME_UNITS_US);
    this.relabel(0, (zoomed || isolated) && rows.values.map((bytes) => ({
      at: {y: down(bytes)},
      text: bytes ? `${signOf(bytes, this.signs)}${Math.abs(bytes) / 1024 ** rows.power} ${SIZE_UNITS[rows.power]}` : '0',
    })));
    this.relabel(1, zoomed && times.values.map((us) => ({at: {x: `${across(us / usPerX)}%`}, text: timeText(us, times.step)})));

    for (const timed of this.timed) {
      const {node, label} = timed;
      const [left, right] = [timed.from, timed.to].map((x) => clamp(across(x), 0, 100));
      const pixels = Math.max(((right - left) * width) / 100 + Number(node.dataset.padding), 0.5);
      const [text] = shapes(node, 'text');
      node.style.display = timed.to < from || timed.from > to ? 'none' : '';
      set(node, {x: `${left}%`});
      if (node.dataset.to) set(node, {width: `${(100 * pixels) / width}%`});
      if (node.dataset.size) set(node, {y: down(Number(node.dataset.size) * unit)});
      if (text?.classList.contains('caption')) {
        set(text, {x: text.classList.toggle('end', left > 50) ? -8 : 8});
      } else if (text) {
        const [room, letters] = [Math.floor((pixels - 8) / CHARACTER_PIXELS), [...label]];
        text.textContent = room < 3 ? '' : letters.length > room ? `${letters.slice(0, room - 1).join('')}…` : label;
      }
    }
  }

  /** @type {(event: MouseEvent) => number} */
  shareAt(event) {
    const {left, width} = this.svg.getBoundingClientRect();
    return clamp((event.clientX - left) / width, 0, 1);
  }

  /** @type {(share: number | null) => void} */
  putCursor(share) {
    const x = `${100 * (share ?? 0)}%`;
    set(this.cursor, {x1: x, x2: x, y2: share === null ? 0 : '100%'});
  }
}

// The plots of a run or of a comparison, which share one axis of time.
class Charts {
  /** @param {HTMLElement} box */
  constructor(box) {
    this.box = box;
    this.plots = shapes(box, '.plot').map((svg) => new Plot(svg));
    this.keys = [...byId('legend').querySelectorAll('button')];
    /** @type {Set<string>} the categories that are shown alone */
    this.only = new Set();
    this.spanMin = clamp(1000 / this.plots[0].usPerX, SPAN_MIN, END); // a millisecond
    this.from = 0;
    this.to = END;
    /** @type {number | null} the moment whose values are shown */
    this.moment = null;
    /** @type {number | null} where a drag began, as a share of the width */
    this.anchor = null;

    this.followPointer();
    box.addEventListener('keydown', (event) => this.handleKey(event));
    box.addEventListener('blur', () => this.showTip(null));
    byId('reset').addEventListener('click', () => this.zoom(0, END));
    for (const key of this.keys) key.addEventListener('click', () => this.toggle(key));
    addEventListener('resize', () => this.zoom(this.from, this.to));
    byId('hint').textContent = 'Drag to zoom, and double-click to go back.' +
      (this.keys.length ? ' Pick categories to see them alone.' : '');
    this.zoom(0, END);
  }

  get pixels() {
    return this.plots[0].svg.getBoundingClientRect().width;
  }

  /** @type {(share: number) => number} */
  timeOf = (share) => this.from + (this.to - this.from) * share;

  /** @type {(from: number, to: number) => void} */
  zoom(from, to) {
    const span = Math.round(clamp(to - from, this.spanMin, END));
    this.from = Math.round(clamp(from, 0, END - span));
    this.to = this.from + span;
    // The two sides of a comparison share a scale, and their difference has its own.
    for (const plot of this.plots) {
      plot.show(this.from, this.to, this.only.size > 0, this.plots.filter(({signs}) => signs === plot.signs));
    }
    byId('reset').hidden = span >= END;
    this.showTip(null);
  }

  /** @type {(x: number, factor: number) => void} */
  zoomAround(x, factor) {
    const scale = Math.max(factor, this.spanMin / (this.to - this.from));
    this.zoom(x - (x - this.from) * scale, x + (this.to - x) * scale);
  }

  /** @param {HTMLButtonElement} key */
  toggle(key) {
    if (!this.only.delete(key.value)) this.only.add(key.value);
    key.setAttribute('aria-pressed', String(this.only.has(key.value)));
    for (const plot of this.plots) plot.isolate(this.only);
    this.zoom(this.from, this.to);
  }

  /**
   * Returns the moment of the highest sample near the pointer, since a spike is too thin to hit.
   * @type {(share: number) => number}
   */
  snap(share) {
    const [from, to] = [-1, 1].map((side) => this.timeOf(clamp(share + (side * SNAP_PIXELS) / this.pixels, 0, 1)));
    const under = {x: this.timeOf(share), y: this.plots[0].totalAt(this.timeOf(share)) || 0};
    return this.plots[0].line.reduce((best, point) => (point.x >= from && point.x <= to && point.y > best.y ? point : best), under).x;
  }

  /** @type {(share: number) => boolean} */
  isDrag = (share) => this.anchor !== null && Math.abs(share - this.anchor) * this.pixels >= DRAG_PIXELS;

  followPointer() {
    const {box, plots: [plot]} = this;
    /** @param {PointerEvent} event */
    const move = (event) => {
      const share = plot.shareAt(event);
      if (this.isDrag(share)) {
        box.setPointerCapture(event.pointerId);
        this.select(this.anchor, share);
      }
      this.showTip(this.snap(share), event.clientY - box.getBoundingClientRect().top);
    };

    box.addEventListener('pointermove', move);
    box.addEventListener('pointerdown', (event) => {
      if (event.button === 0) this.anchor = plot.shareAt(event);
      move(event);
    });
    box.addEventListener('pointerup', (event) => this.endDrag(event));
    box.addEventListener('pointerleave', (event) => {
      this.select(null);
      if (event.pointerType !== 'touch') this.showTip(null);
    });
    box.addEventListener('dblclick', () => this.zoom(0, END));
    // A pinch on a touchpad arrives as this too. A plain wheel is left to scroll the page.
    box.addEventListener('wheel', (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoomAround(this.timeOf(plot.shareAt(event)), 1.005 ** event.deltaY);
    }, {passive: false});
  }

  /**
   * Shades a drag; or with null, ends it.
   * @type {(anchor: number | null, share?: number) => void}
   */
  select(anchor, share = 0) {
    this.anchor = anchor;
    for (const {selection} of this.plots) {
      set(selection, {x: `${100 * Math.min(anchor ?? 0, share)}%`, width: `${100 * Math.abs(share - (anchor ?? 0))}%`});
    }
  }

  /** @param {PointerEvent} event */
  endDrag(event) {
    const [anchor, share] = [this.anchor, this.plots[0].shareAt(event)];
    const phase = this.plots.flatMap((plot) => plot.all('phase')).find(({node}) => node.contains(/** @type {Node} */ (event.target)));
    if (anchor === null) return;
    if (this.isDrag(share)) this.zoom(this.timeOf(Math.min(anchor, share)), this.timeOf(Math.max(anchor, share)));
    else if (phase) this.zoom(phase.from, phase.to);
    this.select(null);
  }

  /** @param {KeyboardEvent} event */
  handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const {from, to} = this;
    let moment = this.moment ?? (from + to) / 2;

    if (event.key === 'ArrowLeft' || event.key === 'ArrowRight') {
      moment = clamp(moment + (event.key === 'ArrowLeft' ? from - to : to - from) / 50, 0, END);
      const beyond = moment - clamp(moment, from, to);
      if (beyond) this.zoom(from + beyond, to + beyond);
    } else if (['+', '=', '-'].includes(event.key)) {
      this.zoomAround(moment, event.key === '-' ? 2 : 0.5);
    } else if (event.key === 'Escape') {
      this.zoom(0, END);
    } else {
      return;
    }
    event.preventDefault();
    this.showTip(event.key === 'Escape' ? null : moment);
  }

  /**
   * Shows the values at a moment, beside the cursor; or with null, nothing.
   * @type {(moment: number | null, y?: number) => void}
   */
  showTip(moment, y = 0) {
    const [box, tip] = [this.box, byId('tip')];
    const share = ((moment ?? 0) - this.from) / (this.to - this.from);
    this.moment = moment;
    tip.hidden = moment === null;
    for (const plot of this.plots) plot.putCursor(moment === null ? null : share);
    if (moment === null) return;

    this.fillTip(tip, moment);
    const x = this.plots[0].svg.getBoundingClientRect().left - box.getBoundingClientRect().left + share * this.pixels;
    const left = x > box.clientWidth / 2 ? x - 16 - tip.offsetWidth : x + 16;
    tip.style.left = `${box.offsetLeft + clamp(left, 0, box.clientWidth - tip.offsetWidth)}px`;
    tip.style.top = `${box.offsetTop + clamp(y - tip.offsetHeight / 2, 0, box.clientHeight - tip.offsetHeight)}px`;
  }

  /** @type {(tip: HTMLElement, x: number) => void} */
  fillTip(tip, x) {
    const {plots, plots: [first], only} = this;
    const perPixel = (this.to - this.from) / this.pixels;

    tip.replaceChildren();
    const table = element(tip, 'table');
    const heading = element(table, 'tr', '', 'faint');
    element(heading, 'th', timeText(x * first.usPerX, Math.max(perPixel, 10) * first.usPerX));
    for (const {title} of plots) element(heading, 'td', title || first.all('phase').filter(({from}) => from <= x).pop()?.label);

    /** @type {(name: string, style: string, size: (plot: Plot) => number) => HTMLElement} */
    const addRow = (name, style, size) => {
      const row = element(table, 'tr', '', style);
      const label = element(row, 'th', name);
      for (const plot of plots) element(row, 'td', sizeText(size(plot), plot.signs));
      return label;
    };
    addRow(this.box.dataset.metric ?? '', 'sum', (plot) => plot.totalAt(x));
    for (const {value: name} of this.keys.filter(({value}) => !only.size || only.has(value))) {
      const label = addRow(name, '', (plot) => plot.layerAt(name, x));
      label.prepend(element(label, 'i', '', `swatch ${name}`));
    }

    const distance = (/** @type {Timed} */ {from, to}) => Math.abs(x - clamp(x, from, to));
    const near = first.timed.filter((timed) => distance(timed) <= 2 * SNAP_PIXELS * perPixel).sort((a, b) => distance(a) - distance(b));
    for (const mark of first.all('mark')) if (near.includes(mark)) element(tip, 'p', `▲ ${mark.label}`, 'note');
    for (const lane of shapes(first.svg, '.lane')) {
      const bar = near.find(({node}) => lane.contains(node));
      if (bar) element(tip, 'p', bar.label, 'note');
    }
  }
}

/**
 * The keys below a chart of live bytes follow the pointer.
 * @param {HTMLElement} view
 */
function followOwners(view) {
  const plot = new Plot(shapes(view, '.plot')[0]);
  const {line, usPerX} = plot;
  /** @type {(share: number | null) => void} */
  const read = (share) => {
    const {x} = line[nearest(line, Math.max((share ?? 1) * END, line[0].x))];
    plot.putCursor(share === null ? null : x / END);
    shapes(view, '.keys > .faint')[0].textContent = `at ${timeText(x * usPerX, (END * usPerX) / 100)}`;
    for (const key of shapes(view, '.key')) shapes(key, 'b')[0].textContent = sizeText(plot.layerAt(key.dataset.layer ?? '', x));
  };
  view.addEventListener('pointermove', (event) => read(event.target === plot.svg ? plot.shareAt(event) : null));
  new ResizeObserver(() => view.hidden || plot.show(0, END, false, [plot])).observe(view);
  view.addEventListener('pointerleave', () => read(null));
}

/** @param {HTMLElement[]} views */
function addOwnerButtons(views) {
  const tools = element(shapes(byId('malloc'), 'h2')[0], 'span', '', 'tools');
  const buttons = views.map((view) => element(tools, 'button', view.dataset.name));
  buttons.forEach((button, chosen) => button.addEventListener('click', () => {
    pressOnly(buttons, button);
    views.forEach((view, i) => (view.hidden = i !== chosen));
  }));
  pressOnly(buttons, buttons[0]);
  views.forEach(followOwners);
}

if (byId('panels')) new Charts(byId('panels'));
if (document.querySelector('.owners')) addOwnerButtons(/** @type {HTMLElement[]} */ ([...document.querySelectorAll('.owners')]));
