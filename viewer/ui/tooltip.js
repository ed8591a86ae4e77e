// The one tooltip.
import { el, fill, swatch } from './dom.js';

/**
 * @typedef {object} Tip
 * @property {string} title
 * @property {string} [about]
 * @property {[name: string, value: string, colour?: string][]} [facts]
 * @property {string[]} [cautions] what is not exact about it
 */

const GAP = 14;
const box = el('div', { id: 'tooltip', role: 'status', hidden: true });

/**
 * @param {Tip?} tip
 * @param {{clientX: number, clientY: number}} at
 */
export function showTip(tip, { clientX, clientY }) {
  box.hidden = !tip;
  if (!tip) return;
  if (!box.isConnected) document.body.append(box);
  const facts = (tip.facts ?? []).flatMap(([name, value, shade]) => [
    el('dt', {}, shade && swatch(shade), name),
    el('dd', {}, value),
  ]);
  fill(
    box,
    el('strong', {}, tip.title),
    tip.about && el('p', { class: 'about' }, tip.about),
    el('dl', {}, facts),
    (tip.cautions ?? []).map((text) => el('p', { class: 'caution' }, text)),
  );
  /** @type {(at: number, size: number, room: number) => number} */
  const beside = (at, size, room) =>
    Math.max(4, at + GAP + size > room ? at - GAP - size : at + GAP);
  box.style.left = `${beside(clientX, box.offsetWidth, innerWidth)}px`;
  box.style.top = `${beside(clientY, box.offsetHeight, innerHeight)}px`;
}

export function hideTip() {
  box.hidden = true;
}

/**
 * Shows the tip under the pointer, and when the keyboard brings the focus.
 * @template {HTMLElement} Target
 * @param {Target} element
 * @param {() => Tip} describe
 */
export function withTip(element, describe) {
  element.addEventListener('pointermove', (event) => showTip(describe(), event));
  element.addEventListener('focus', () => {
    const { left, bottom } = element.getBoundingClientRect();
    if (element.matches(':focus-visible')) showTip(describe(), { clientX: left, clientY: bottom });
  });
  element.addEventListener('pointerleave', hideTip);
  element.addEventListener('blur', hideTip);
  return element;
}
