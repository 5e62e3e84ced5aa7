// The flame graph of call sites. It follows page.js in one script.

/**
 * What lib/output/web/allocations.c writes. A frame is a function, its library, and "file:line" or "".
 * A site is its live bytes, its allocated bytes, and its frames' numbers from the outermost.
 * `rest` has those two sizes for the sites that were left out.
 * @typedef {{frames: string[][], sites: number[][], rest: number[]}} FlameData
 *
 * A box is a function under one chain of callers. The last of a stack is a box for each line.
 * @typedef {{name: string, library: string, places: Set<string>, bytes: number,
 *            parent: Box | null, children: Map<string, Box>}} Box
 */

const FLAME_ROW_PIXELS = 20;
const FLAME_PIXELS_MIN = 2;
const FLAME_COLORS = 7;
const FLAME_PLACES_MAX = 3;

/** @type {(parent: Box | null, name: string, library: string) => Box} */
const newBox = (parent, name, library) => ({name, library, places: new Set(), bytes: 0, parent, children: new Map()});

/** @type {(parent: Box, name: string, library: string, bytes: number) => Box} */
function addBelow(parent, name, library, bytes) {
  const key = `${name}\n${library}`;
  const box = parent.children.get(key) ?? newBox(parent, name, library);
  parent.children.set(key, box);
  box.bytes += bytes;
  return box;
}

/** @type {(data: FlameData, weight: number) => Box} */
function buildFlame({frames, sites, rest}, weight) {
  const root = newBox(null, 'all', '');
  for (const site of sites.filter((row) => row[weight] > 0)) {
    let box = root;
    root.bytes += site[weight];
    site.slice(2).forEach((number, depth, stack) => {
      const [name, library, place] = frames[number];
      box = addBelow(box, place && depth === stack.length - 1 ? `${name} at ${place}` : name, library, site[weight]);
      if (place && depth < stack.length - 1) box.places.add(place);
    });
  }
  if (rest[weight] > 0) addBelow(root, 'smaller sites', '', rest[weight]);
  root.bytes += rest[weight];
  return root;
}

/**
 * The libraries that get a colour of their own: those on the stacks of the most bytes, live or allocated.
 * @type {(data: FlameData) => string[]}
 */
function pickLibraries({frames, sites}) {
  const totals = [0, 1].map((weight) => sites.reduce((sum, site) => sum + site[weight], 0) || 1);
  const shares = new Map();
  for (const [live, allocated, ...stack] of sites) {
    for (const library of new Set(stack.map((number) => frames[number][1]))) {
      if (library) shares.set(library, (shares.get(library) ?? 0) + live / totals[0] + allocated / totals[1]);
    }
  }
  return [...shares.keys()].sort((a, b) => shares.get(b) - shares.get(a)).slice(0, FLAME_COLORS);
}

class Flame {
  /** @param {FlameData} data */
  constructor(data) {
    this.area = byId('flame');
    this.search = /** @type {HTMLInputElement} */ (byId('flame-search'));
    this.libraries = pickLibraries(data);
    this.root = this.focus = buildFlame(data, 0);

    const buttons = [...byId('flames').querySelectorAll('button')];
    for (const button of buttons) {
      button.addEventListener('click', () => {
        pressOnly(buttons, button);
        this.root = buildFlame(data, Number(button.value));
        this.zoom(this.root);
      });
    }
    this.search.addEventListener('input', () => this.draw());
    this.area.addEventListener('pointerleave', () => this.showTotal());
    this.area.addEventListener('keydown', ({key}) => key === 'Escape' && this.zoom(this.root, true));
    addEventListener('resize', () => this.draw());
    byId('flames').hidden = false;
    if (this.root.bytes > 0) this.draw();
    else buttons[1].click();
  }

  /** @param {Box} box */
  zoom(box, takeFocus = false) {
    this.focus = box;
    this.draw(takeFocus);
  }

  /** @param {Box} box */
  matches(box) {
    const wanted = this.search.value.toLowerCase();
    return wanted !== '' && box !== this.root &&
      [box.name, box.library, ...box.places].some((text) => text.toLowerCase().includes(wanted));
  }

  /**
   * The bytes under matching boxes, each counted once.
   * @type {(box: Box) => number}
   */
  matched = (box) =>
    this.matches(box) ? box.bytes : [...box.children.values()].reduce((sum, child) => sum + this.matched(child), 0);

  /** @param {number} bytes */
  share(bytes) {
    return `${sizeText(bytes)}, ${((100 * bytes) / (this.root.bytes || 1)).toFixed(1)}%`;
  }

  showTotal() {
    byId('flame-status').textContent =
      this.search.value ? `Matched: ${this.share(this.matched(this.root))}` : `All: ${sizeText(this.root.bytes)}`;
  }

  /** @param {Box} box */
  describe(box) {
    const places = [...box.places];
    const at = places.slice(0, FLAME_PLACES_MAX).join(', ') + (places.length > FLAME_PLACES_MAX ? ', …' : '');
    return `${this.share(box.bytes)}: ${box.name}${at && ` at ${at}`}${box.library && ` in ${box.library}`}`;
  }

  /** @type {(box: Box, depth: number, left: number, width: number) => HTMLElement} */
  place = (box, depth, left, width) => {
    const color = this.libraries.includes(box.library) ? this.libraries.indexOf(box.library) : FLAME_COLORS;
    const found = this.search.value ? (this.matches(box) ? ' found' : ' passed') : '';
    const made = element(this.area, 'button', '', `owner${color}${found}`);
    const show = () => (byId('flame-status').textContent = this.describe(box));

    element(made, 'span', box.name);
    made.title = this.describe(box);
    Object.assign(made.style, {top: `${depth * FLAME_ROW_PIXELS}px`, left: `${100 * left}%`, width: `${100 * width}%`});
    made.addEventListener('click', () => this.zoom(box, true));
    made.addEventListener('pointerenter', show);
    made.addEventListener('focus', show);
    return made;
  };

  /**
   * Places what `box` calls, the largest first. Returns the depth below the last row.
   * @type {(box: Box, depth: number, left: number, least: number) => number}
   */
  placeBelow = (box, depth, left, least) => {
    let deepest = depth;
    for (const child of [...box.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      const width = child.bytes / this.focus.bytes;
      if (width < least) break;
      this.place(child, depth, left, width);
      deepest = Math.max(deepest, this.placeBelow(child, depth + 1, left, least));
      left += width;
    }
    return deepest;
  };

  draw(takeFocus = false) {
    const least = FLAME_PIXELS_MIN / Math.max(this.area.clientWidth, 200);
    const chain = [this.focus];
    while (chain[0].parent) chain.unshift(chain[0].parent);

    this.area.replaceChildren();
    const rows = chain.map((box, depth) => this.place(box, depth, 0, 1));
    rows.slice(0, -1).forEach((row) => row.classList.add('above'));
    this.area.style.height = `${this.placeBelow(this.focus, chain.length, 0, least) * FLAME_ROW_PIXELS}px`;
    this.showTotal();
    if (takeFocus) rows[rows.length - 1].focus({preventScroll: true});
  }
}

if (byId('flame-data')) new Flame(JSON.parse(byId('flame-data').textContent ?? ''));
