// Numbers as a person reads them, with the marks of the text report.

/** @type {Record<string, string>} */
const MARKS = { estimate: '~', at_least: '≥ ', at_most: '≤ ', unbounded: '? ' };
const GROUPED = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
/** @type {[number, string][]} */
const TIME_UNITS = [
  [1, 's'],
  [1e-3, 'ms'],
  [1e-6, 'µs'],
  [1e-9, 'ns'],
];

/** @param {number} value */
function threeDigits(value) {
  const size = Math.abs(value);
  return size >= 999.5
    ? GROUPED.format(value)
    : value.toFixed(size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

/** @param {number} time */
function unitOf(time) {
  return TIME_UNITS.find(([scale]) => Math.abs(time) >= scale * 0.9995) ?? TIME_UNITS[3];
}

/** @param {number} time */
export function seconds(time) {
  const [scale, unit] = unitOf(time);
  return time ? `${threeDigits(time / scale)} ${unit}` : '0 s';
}

/**
 * A time with the digits that tell it from one `step` later.
 * @param {number} time
 * @param {number} step
 * @param {number} largest decides the unit
 */
export function moment(time, step, largest = time) {
  const [scale, unit] = unitOf(largest || step);
  const digits = Math.min(12, Math.max(0, Math.ceil(-Math.log10(step / scale) - 1e-9)));
  return `${(time / scale).toFixed(digits)} ${unit}`;
}

/** @param {number} fraction */
export function percent(fraction) {
  if (fraction >= 10) return `${count(100 * fraction)}%`;
  return fraction > 0 && fraction < 0.0005 ? '<0.1%' : `${(100 * fraction).toFixed(1)}%`;
}

/** @param {number} value */
export function count(value) {
  return GROUPED.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function several(value, noun, ending = 's') {
  return `${count(value)} ${noun}${value === 1 ? '' : ending}`;
}

/** @param {number} value */
export function real(value) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-3)) return value.toExponential(2);
  const power = size < 1e4 ? 0 : Math.floor(Math.log10(size) / 3);
  return (
    Number((value / 1000 ** power).toPrecision(size < 1e4 ? 4 : 3)) +
    ['', 'k', 'M', 'G', 'T'][power]
  );
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(size, 1) / 0.9995) / 3));
  const digits = power ? threeDigits(size / 1000 ** power) : count(size);
  return `${digits} ${['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}`;
}

/**
 * The mark before a figure.
 * @param {string | undefined} accuracy as in docs/json.md
 */
export function mark(accuracy) {
  return MARKS[accuracy ?? ''] ?? '';
}

/** @param {string} text whose figures are to stay on one line with their units */
export function unbroken(text) {
  return text.replace(/(\d) (?=([mun]?s|[kMGT]?B)\b)/g, '$1\u00a0');
}

/** @param {string} figure to mark as an estimate */
export function roughly(figure) {
  return figure.startsWith('<') ? figure : `~${figure}`;
}

/**
 * A C++ name's last parts say most, so a long one loses its first.
 * @param {string} name
 * @param {number} room in letters
 */
export function shortName(name, room) {
  let short = name;
  while (short.length > room && /^\w+::/.test(short)) short = short.replace(/^\w+::/, '');
  return short;
}

/** @param {string} key such as late_sender */
export function phrase(key) {
  if (key === 'io') return 'I/O';
  return key.replaceAll('_', ' ').replace(/^./, (first) => first.toUpperCase());
}

/**
 * The least of 1, 2 and 5 times a power of ten that is at least `value`.
 * @param {number} value
 */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}
