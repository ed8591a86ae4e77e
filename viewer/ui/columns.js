// A chart of stacked columns, for up to thousands of them.
import { Surface } from './surface.js';
import { colour } from './theme.js';
import { hideTip, showTip } from './tooltip.js';
import { roundUp } from './words.js';

/**
 * @typedef {object} Chart
 * @property {string} name
 * @property {[shade: string, amount: number][][]} columns each from the bottom up
 * @property {(amount: number) => string} word
 * @property {(column: number) => import('./tooltip.js').Tip} describe
 * @property {(column: number) => string} [title]
 * @property {{amount: number, title: string}} [level] a line across it
 * @property {number} left the room for the scale
 * @property {number} height
 */

const TOP = 8;
const RIGHT = 28;

/** @param {Chart} chart */
export function columnChart(chart) {
  const { columns, left, height } = chart;
  const totals = columns.map((parts) => parts.reduce((sum, [, amount]) => sum + amount, 0));
  const most = Math.max(...totals) || 1;
  const attributes = { class: 'chart', role: 'img', 'aria-label': chart.name };
  const room = `${height + (chart.title ? 24 : 6)}px`;
  const width = () => (surface.width - left - RIGHT) / columns.length;
  /** @param {number} amount */
  const yOf = (amount) => height - ((height - TOP) * amount) / most;

  const paint = () => {
    const wide = width() * columns.length;
    const step = Math.max(roundUp(most / 4), totals.every(Number.isInteger) ? 1 : 0);
    for (let amount = 0; amount <= most; amount += step) {
      surface.box('line', left, Math.round(yOf(amount)), wide, 1);
      surface.text('soft', chart.word(amount), left - 8, yOf(amount), { align: 'right' });
    }
    const gap = width() >= 5 ? 1 : 0;
    columns.forEach((parts, i) => {
      const x = Math.round(left + i * width());
      const across = Math.max(1, Math.round(left + (i + 1) * width()) - x - gap);
      let below = 0;
      for (const [shade, amount] of parts) {
        const high = Math.max(
          amount && parts.length === 1 ? 1 : 0,
          yOf(below) - yOf(below + amount),
        );
        surface.box(shade, x, yOf(below) - high, across, high);
        below += amount;
      }
    });
    if (chart.title) {
      const needed = surface.pen.measureText(chart.title(columns.length - 1)).width + 24;
      for (let i = 0; i < columns.length; i += Math.max(1, roundUp(needed / width())))
        surface.text('soft', chart.title(i), left + (i + 0.5) * width(), height + 13, {
          align: 'center',
        });
    }
    if (chart.level) {
      const y = Math.round(yOf(chart.level.amount));
      const { pen } = surface;
      surface.box('ink', left, y, wide, 1.5);
      pen.fillStyle = colour('paper');
      pen.fillRect(left + 4, y + 3, pen.measureText(chart.level.title).width + 8, 15);
      surface.text('ink', chart.level.title, left + 8, y + 11);
    }
  };
  const surface = new Surface({ ...attributes, '--height': room }, paint);
  surface.element.addEventListener('pointermove', (event) => {
    const column = Math.floor((surface.pointOf(event).x - left) / width());
    showTip(columns[column] ? chart.describe(column) : null, event);
  });
  surface.element.addEventListener('pointerleave', hideTip);
  return surface.element;
}
