// Light and dark. The colours are in style.css, and canvases read them from there.
import { STATES } from '../data/states.js';

const HUES = 8;
const DARK = matchMedia('(prefers-color-scheme: dark)');

/** The colours of bars, by number: the states, then the hues of functions, then these three. */
export const PALETTE = [
  ...STATES.map((state) => state.key),
  ...Array.from({ length: HUES }, (_, i) => `hue-${i}`),
  'other',
  'match',
  'dimmed',
];
export const OTHER = PALETTE.indexOf('other');
export const DIMMED = PALETTE.indexOf('dimmed');
export const MATCH = PALETTE.indexOf('match');

/** @type {Map<string, string>} */
const known = new Map();
/** @type {Map<string, number>} */
const hues = new Map();

/** @param {string} name */
export function colour(name) {
  if (!known.has(name))
    known.set(name, getComputedStyle(document.body).getPropertyValue(`--${name}`).trim());
  return known.get(name) ?? '';
}

/** @param {string} name */
export function channels(name) {
  return [1, 3, 5].map((at) => parseInt(colour(name).slice(at, at + 2), 16));
}

/**
 * Gives the hues out in turn, so that the largest functions differ.
 * @param {string[]} names
 */
export function assignHues(names) {
  for (const name of names) if (!hues.has(name)) hues.set(name, hues.size % HUES);
}

/**
 * A function has a hue, unless it is a way of waiting: then it has the colour of that state.
 * @param {string} name
 * @param {number} state
 */
export function shadeOf(name, state) {
  if (state > 0) return state;
  if (!hues.has(name)) {
    const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) >>> 0, 0);
    hues.set(name, hash % HUES);
  }
  return STATES.length + (hues.get(name) ?? 0);
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  known.clear();
  dispatchEvent(new Event('themechange'));
}

export function followSystemTheme() {
  setTheme(DARK.matches);
  DARK.addEventListener('change', () => setTheme(DARK.matches));
}

export function switchTheme() {
  setTheme(document.documentElement.dataset.theme !== 'dark');
}
