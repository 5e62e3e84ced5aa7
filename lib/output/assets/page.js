// The button for the theme, tables on a narrow screen, and the helpers of chart.js and flame.js,
// which follow in one script.

const SIZE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(parent: Element, tag: string, text?: string, style?: string) => HTMLElement} */
function element(parent, tag, text = '', style = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className: style}));
}

/** @type {(buttons: Element[], chosen: Element) => void} */
const pressOnly = (buttons, chosen) =>
  buttons.forEach((button) => button.setAttribute('aria-pressed', String(button === chosen)));

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.max(Math.min(value, high), low);

/** @type {(bytes: number) => number} */
const powerOf = (bytes) => clamp(Math.floor(Math.log2(Math.abs(bytes)) / 10), 0, SIZE_UNITS.length - 1);

/** @type {(value: number, signs: boolean) => string} */
const signOf = (value, signs) => (value < 0 ? '−' : signs && value > 0 ? '+' : '');

/**
 * As the tables write a size. There printf rounds a tie to the even digit.
 * @type {(bytes: number, signs?: boolean) => string}
 */
function sizeText(bytes, signs = false) {
  if (Number.isNaN(bytes)) return '–';
  const power = powerOf(bytes);
  const decimals = [0, 1, 1][power] ?? 2;
  const scaled = (Math.abs(bytes) / 1024 ** power) * 10 ** decimals;
  const rounded = scaled % 2 === 0.5 ? Math.floor(scaled) : Math.round(scaled);
  return `${signOf(bytes, signs)}${(rounded / 10 ** decimals).toFixed(decimals)} ${SIZE_UNITS[power]}`;
}

/**
 * A time, with the digits that tell it from one `step` away: 2.5 s, 4m 30s, 1d 2h.
 * @type {(us: number, step: number) => string}
 */
function timeText(us, step) {
  const decimals = clamp(Math.ceil(6 - Math.log10(step) - 1e-9), 0, 6);
  const all = Number((us / 1e6).toFixed(decimals));
  if (all < 60) return `${all} s`;
  const parts = [all / 86400, (all / 3600) % 24, (all / 60) % 60].map(Math.floor);
  return [...parts, Number((all % 60).toFixed(decimals))]
    .flatMap((count, i) => (count ? [count + 'dhms'[i]] : []))
    .join(' ');
}

let isDark = matchMedia('(prefers-color-scheme: dark)').matches;
byId('theme').hidden = false;
byId('theme').addEventListener('click', () => {
  isDark = !isDark;
  document.documentElement.style.colorScheme = isDark ? 'dark' : 'light';
});

// A table that is wider than its section is stacked: each row wraps, and each figure has its title.
const tables = [...document.querySelectorAll('table')];
for (const [heading, ...rows] of tables.map((table) => [...table.rows])) {
  for (const cell of rows.flatMap((row) => [...row.cells])) {
    cell.dataset.title = heading.cells[cell.cellIndex]?.textContent?.trim();
  }
}

function fitTables() {
  for (const table of tables) {
    const frame = /** @type {HTMLElement} */ (table.parentElement);
    frame.classList.remove('stacked');
    frame.classList.toggle('stacked', frame.scrollWidth > frame.clientWidth);
  }
}
fitTables();
addEventListener('resize', fitTables);
