// The keys, and what the marks mean.
import { button, el } from './dom.js';

const SECTIONS = {
  Anywhere: [
    ['1 … 9', 'Go to a view'],
    ['/', 'Search'],
    ['T', 'Light or dark'],
  ],
  Timeline: [
    ['W S  + −', 'Zoom; or Ctrl and the wheel'],
    ['A D  ← →', 'Pan; or drag'],
    ['↑ ↓', 'Go to a row'],
    ['Enter', 'Show or hide its calls'],
    ['[ ]', 'Select the span before or after, in that row'],
    ['Shift-drag', 'Select an interval; or drag on the ruler'],
    ['M', 'Select all that is in view'],
    ['F', 'Zoom to the selection; or double-click'],
    ['0', 'Show the whole run'],
    ['N  Shift-N', 'Next or previous match'],
    ['Esc', 'Select nothing'],
  ],
  Marks: [
    ['~', 'An estimate'],
    ['≥  ≤', 'A lower or an upper bound'],
    ['?', 'Neither: it lacks one part, and may have another'],
    ['Hatched', 'Estimated, or some calls were not traced'],
    ['Crossed', 'Not measured'],
    ['Dotted', 'Many short spans in one: true shares, but not their order'],
  ],
};

export function helpDialog() {
  const sections = Object.entries(SECTIONS).flatMap(([title, rows]) => [
    el('h2', {}, title),
    el(
      'dl',
      {},
      rows.flatMap(([keys, text]) => [el('dt', {}, keys), el('dd', {}, text)]),
    ),
  ]);
  const dialog = el('dialog', { 'aria-label': 'Help' }, sections);
  dialog.prepend(button('Close', () => dialog.close()));
  return dialog;
}
