// What the page does under the pointer and the keys. It follows chart.js in one script.

const SNAP_PIXELS = 4;
const DRAG_PIXELS = 6;
const SPAN_MIN_US = 1000;

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(parent: Element, tag: string, text?: string, style?: string) => HTMLElement} */
function element(parent, tag, text = '', style = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className: style}));
}

/**
 * The sample that stands for a moment; -1 in a gap.
 * @type {(samples: Samples, us: number) => number}
 */
function nearest(samples, us) {
  let before = indexAt(samples.us, us);
  if (before > 0 && samples.kib[before] === null && samples.us[before] === us) before--;
  if (before < 0 || samples.kib[before] === null) return -1;
  const after = before + 1;
  return samples.kib[after] !== null && samples.us[after] - us < us - samples.us[before] ? after : before;
}

/** @type {(panel: Panel, us: number) => number | null} */
const totalAt = ({line}, us) => line.kib[nearest(line, us)] ?? null;

/** @type {(panel: Panel, name: string, us: number) => number | null} */
function categoryAt(panel, name, us) {
  const index = nearest(panel.stack, us);
  return index < 0 ? null : panel.layers.find((layer) => layer.name === name)?.kib[index] ?? 0;
}

/**
 * The tick that is closest to a moment, if one is within `reach`.
 * @type {(lane: Lane, us: number, reach: number) => Tick | undefined}
 */
function tickAt({ticks}, us, reach) {
  const distance = (/** @type {Tick} */ tick) => Math.max(tick.us - us, us - tick.endUs, 0);
  return ticks.filter((tick) => distance(tick) <= reach).sort((a, b) => distance(a) - distance(b))[0];
}

class Charts {
  /** @param {Panel[]} panels */
  constructor(panels) {
    this.panels = panels;
    this.end = Math.max(panels[0].us, 1);
    /** @type {View} */
    this.view = {from: 0, to: this.end, only: new Set()};
    this.box = byId('panels');
    this.tip = byId('tip');
    this.keys = [...byId('legend').querySelectorAll('button')];
    /** @type {{frame: Frame, cursor: SVGElement, selection: SVGElement}[]} */
    this.drawn = [];
    /** @type {number | null} the moment whose values are shown */
    this.moment = null;
    /** @type {number | null} where a drag began, in pixels */
    this.anchor = null;
    this.width = 0;

    this.draw();
    this.followPointer();
    this.box.addEventListener('keydown', (event) => this.press(event));
    this.box.addEventListener('blur', () => this.point(null));
    byId('reset').addEventListener('click', () => this.zoom(0, this.end));
    for (const key of this.keys) key.addEventListener('click', () => this.toggle(key));
    new ResizeObserver(() => this.width === this.box.clientWidth || this.draw()).observe(this.box);
    byId('hint').textContent = 'Drag to zoom, and double-click to go back.' +
      (this.keys.length ? ' Pick categories to see them alone.' : '');
  }

  draw() {
    const {panels, view} = this;
    const height = panels.length > 1 ? 170 : Math.min(360, Math.max(this.box.clientWidth / 2, 200));

    this.width = this.box.clientWidth;
    const old = [...this.box.children];
    this.drawn = panels.map((panel) => {
      const extent = extentOf(panels.filter((other) => other.signs === panel.signs), view);
      if (panel.title) element(this.box, 'h3', panel.title);
      const {svg, frame} = drawPanel(this.box, panel, view, extent, height);
      return {frame, cursor: shape(svg, 'path', {class: 'cursor'}), selection: shape(svg, 'path', {class: 'selection'})};
    });
    // Only now, or the page would shrink for a moment and lose its place.
    for (const child of old) child.remove();
    byId('reset').hidden = view.to - view.from >= this.end;
    this.point(null);
  }

  /** @type {(from: number, to: number) => void} */
  zoom(from, to) {
    const span = Math.min(Math.max(to - from, SPAN_MIN_US), this.end);
    this.view.from = Math.min(Math.max(from, 0), this.end - span);
    this.view.to = this.view.from + span;
    this.draw();
  }

  /** @type {(us: number, factor: number) => void} */
  zoomAround(us, factor) {
    this.zoom(us - (us - this.view.from) * factor, us + (this.view.to - us) * factor);
  }

  /** @param {HTMLButtonElement} key */
  toggle(key) {
    if (!this.view.only.delete(key.value)) this.view.only.add(key.value);
    key.setAttribute('aria-pressed', String(this.view.only.has(key.value)));
    this.draw();
  }

  /** @type {(event: MouseEvent) => number} */
  pixelOf(event) {
    const {left, right} = this.drawn[0].frame;
    return Math.min(Math.max(event.clientX - this.box.getBoundingClientRect().left, left), right);
  }

  /** @type {(pixel: number) => number} */
  timeOf(pixel) {
    const {left, right} = this.drawn[0].frame;
    return this.view.from + ((this.view.to - this.view.from) * (pixel - left)) / (right - left);
  }

  /**
   * The moment of the highest sample near a pixel: a spike is too thin to hit.
   * @type {(pixel: number) => number}
   */
  snap(pixel) {
    const {line} = this.panels[0];
    const from = Math.max(this.timeOf(pixel - SNAP_PIXELS), this.view.from);
    const to = Math.min(this.timeOf(pixel + SNAP_PIXELS), this.view.to);
    let best = this.timeOf(pixel);
    let highest = totalAt(this.panels[0], best) ?? 0;
    for (let i = indexAt(line.us, from) + 1; line.us[i] <= to; i++) {
      const kib = line.kib[i] ?? 0;
      if (kib > highest) [best, highest] = [line.us[i], kib];
    }
    return best;
  }

  followPointer() {
    const {box} = this;
    /** @param {PointerEvent} event */
    const move = (event) => {
      const pixel = this.pixelOf(event);
      if (this.anchor !== null && Math.abs(pixel - this.anchor) >= DRAG_PIXELS) {
        box.setPointerCapture(event.pointerId);
        this.select(this.anchor, pixel);
      }
      this.point(this.snap(pixel), event.clientY - box.getBoundingClientRect().top);
    };

    box.addEventListener('pointermove', move);
    box.addEventListener('pointerdown', (event) => {
      if (event.button === 0) this.anchor = this.pixelOf(event);
      move(event);
    });
    box.addEventListener('pointerup', (event) => this.release(event));
    box.addEventListener('pointerleave', (event) => {
      this.anchor = null;
      this.select(0, 0);
      if (event.pointerType !== 'touch') this.point(null);
    });
    box.addEventListener('dblclick', () => this.zoom(0, this.end));
    // A pinch on a touchpad arrives as this too. A plain wheel is left to scroll the page.
    box.addEventListener('wheel', (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoomAround(this.timeOf(this.pixelOf(event)), 1.005 ** event.deltaY);
    }, {passive: false});
  }

  /** @type {(from: number, to: number) => void} */
  select(from, to) {
    for (const {frame, selection} of this.drawn) {
      selection.setAttribute('d', `M${from} ${frame.top}H${to}V${frame.bottom}H${from}Z`);
    }
  }

  /** @param {PointerEvent} event */
  release(event) {
    const [anchor, pixel] = [this.anchor, this.pixelOf(event)];
    const {from, to} = /** @type {SVGElement} */ (event.target).dataset;
    if (anchor === null) return;
    this.anchor = null;
    this.select(0, 0);
    if (Math.abs(pixel - anchor) >= DRAG_PIXELS) {
      this.zoom(this.timeOf(Math.min(anchor, pixel)), this.timeOf(Math.max(anchor, pixel)));
    } else if (from && to) {
      this.zoom(Number(from), Number(to));
    }
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const {from, to} = this.view;
    const step = (to - from) / 50;
    let moment = this.moment ?? (from + to) / 2;

    if (event.key === 'ArrowLeft' || event.key === 'ArrowRight') {
      moment = Math.min(Math.max(moment + (event.key === 'ArrowLeft' ? -step : step), 0), this.end);
      const beyond = Math.min(moment - from, 0) + Math.max(moment - to, 0);
      if (beyond) this.zoom(from + beyond, to + beyond);
    } else if (['+', '=', '-'].includes(event.key)) {
      this.zoomAround(moment, event.key === '-' ? 2 : 0.5);
    } else if (event.key === 'Escape') {
      this.zoom(0, this.end);
    } else {
      return;
    }
    event.preventDefault();
    this.point(event.key === 'Escape' ? null : moment);
  }

  /**
   * Shows the values at a moment, beside the cursor; or with null, nothing.
   * @type {(us: number | null, y?: number) => void}
   */
  point(us, y = 0) {
    const {box, tip} = this;
    this.moment = us;
    tip.hidden = us === null;
    for (const {frame, cursor} of this.drawn) {
      cursor.setAttribute('d', us === null ? '' : `M${frame.x(us)} ${frame.top}V${frame.bottom}`);
    }
    if (us === null) return;

    this.describe(us);
    const x = this.drawn[0].frame.x(us);
    const left = x > box.clientWidth / 2 ? x - 16 - tip.offsetWidth : x + 16;
    const top = Math.min(y - tip.offsetHeight / 2, box.clientHeight - tip.offsetHeight);
    tip.style.left = `${box.offsetLeft + Math.max(Math.min(left, box.clientWidth - tip.offsetWidth), 0)}px`;
    tip.style.top = `${box.offsetTop + Math.max(top, 0)}px`;
  }

  /** @param {number} us */
  describe(us) {
    const {panels, view, tip} = this;
    const {metric, phases, marks, lanes} = panels[0];
    const perPixel = this.timeOf(1) - this.timeOf(0);

    tip.replaceChildren();
    const table = element(tip, 'table');
    const heading = element(table, 'tr', '', 'faint');
    element(heading, 'th', timeText(us, perPixel));
    for (const panel of panels) {
      element(heading, 'td', panel.title ?? phases.filter((phase) => phase.us <= us).pop()?.label);
    }

    /** @type {(name: string, size: (panel: Panel) => number | null) => HTMLElement} */
    const addRow = (name, size) => {
      const row = element(table, 'tr', '', name === metric ? 'sum' : '');
      const label = element(row, 'th', name);
      for (const panel of panels) element(row, 'td', sizeText(size(panel), panel.signs));
      return label;
    };
    addRow(metric, (panel) => totalAt(panel, us));
    for (const {value: name} of this.keys) {
      if (view.only.size && !view.only.has(name)) continue;
      const label = addRow(name, (panel) => categoryAt(panel, name, us));
      label.prepend(element(label, 'i', '', `swatch ${name}`));
    }

    const near = marks.filter((mark) => Math.abs(mark.us - us) <= 2 * SNAP_PIXELS * perPixel);
    for (const mark of near.slice(0, CAPTIONED_MARKS_MAX)) element(tip, 'p', `▲ ${mark.label}`, 'note');
    for (const lane of lanes) {
      const tick = tickAt(lane, us, 2 * SNAP_PIXELS * perPixel);
      if (tick) element(tip, 'p', tick.label, 'note');
    }
  }
}

function offerThemes() {
  const {style} = document.documentElement;
  const button = byId('theme');
  let dark = matchMedia('(prefers-color-scheme: dark)').matches;

  button.hidden = false;
  button.addEventListener('click', () => {
    dark = !dark;
    style.colorScheme = dark ? 'dark' : 'light';
  });
}

offerThemes();
if (byId('data')) new Charts(JSON.parse(byId('data').textContent ?? ''));
