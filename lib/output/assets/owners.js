// Live bytes over time, by library or by site. It follows page.js in one script.

/**
 * What lib/output/html/allocations.c writes. Each layer has a size for each of the times.
 * @typedef {{name: string, layers: {label: string, bytes: number[]}[]}} OwnerView
 * @typedef {{us: number[], phases: Mark[], views: OwnerView[]}} OwnerData
 */

const OWNER_CHART_PIXELS = 220;

/** @type {(bytes: number) => string} */
const bytesText = (bytes) => (bytes < 1024 ? `${bytes} B` : sizeText(bytes / 1024));

/** @type {(buttons: Element[], chosen: Element) => void} */
const pressOnly = (buttons, chosen) =>
  buttons.forEach((button) => button.setAttribute('aria-pressed', String(button === chosen)));

/** @type {(data: OwnerData, view: OwnerView) => Panel} */
function ownerPanel({us, phases}, view) {
  const layers = view.layers.map(({bytes}, i) => ({name: `owner${i}`, kib: bytes.map((size) => size / 1024)}));
  const stack = {us, kib: us.map((_, i) => edge(layers, i, 1))};
  return {
    title: null, metric: 'malloc', signs: false, us: us[us.length - 1], peakUs: 0, peakKib: 0,
    phases, marks: [], lanes: [], line: stack, stack, layers,
  };
}

/** @type {(data: OwnerData, shown: OwnerView) => void} */
function drawOwners(data, shown) {
  const [parent, keys] = [byId('owner-chart'), byId('owner-keys')];
  const panel = ownerPanel(data, shown);
  /** @type {View} */
  const view = {from: 0, to: panel.us, only: new Set()};

  parent.replaceChildren();
  keys.replaceChildren();
  const {svg, frame} = drawPanel(parent, panel, view, extentOf([panel], view), OWNER_CHART_PIXELS);
  const cursor = shape(svg, 'path', {class: 'cursor'});
  const when = element(keys, 'span', '', 'faint');
  const sizes = shown.layers.map(({label}, i) => {
    const key = element(keys, 'span', '', 'key');
    element(key, 'i', '', `swatch owner${i}`);
    element(key, 'span', label).title = label;
    return element(key, 'b');
  });

  /** @type {(index: number, pointed: boolean) => void} */
  const read = (index, pointed) => {
    when.textContent = `at ${timeText(data.us[index], panel.us / 100)}`;
    sizes.forEach((size, i) => (size.textContent = bytesText(shown.layers[i].bytes[index])));
    cursor.setAttribute('d', pointed ? `M${frame.x(data.us[index])} ${frame.top}V${frame.bottom}` : '');
  };
  svg.addEventListener('pointermove', ({clientX}) => {
    const share = (clientX - svg.getBoundingClientRect().left - frame.left) / (frame.right - frame.left);
    read(Math.max(nearest(panel.stack, share * panel.us), 0), true);
  });
  svg.addEventListener('pointerleave', () => read(data.us.length - 1, false));
  read(data.us.length - 1, false);
}

/** @param {OwnerData} data */
function offerOwners(data) {
  let shown = data.views[0];
  const buttons = data.views.map(({name}) => element(byId('owner-views'), 'button', name));

  buttons.forEach((button, i) => button.addEventListener('click', () => {
    shown = data.views[i];
    pressOnly(buttons, button);
    drawOwners(data, shown);
  }));
  pressOnly(buttons, buttons[0]);
  addEventListener('resize', () => drawOwners(data, shown));
  drawOwners(data, shown);
}

if (byId('owner-data')) offerOwners(JSON.parse(byId('owner-data').textContent ?? ''));
