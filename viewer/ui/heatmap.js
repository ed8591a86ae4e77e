// A grid of amounts, coloured on a logarithmic scale. The arrow keys move a cursor over it.
import { el } from './dom.js';
import { Surface } from './surface.js';
import { channels, colour } from './theme.js';
import { hideTip, showTip } from './tooltip.js';
import { roundUp } from './words.js';

/**
 * @typedef {object} Grid
 * @property {string} name
 * @property {number} rows
 * @property {number} columns
 * @property {[row: number, column: number, amount: number][]} cells
 * @property {(row: number) => string} rowTitle
 * @property {(column: number) => string} columnTitle
 * @property {(amount: number) => string} word
 * @property {(row: number, column: number) => import('./tooltip.js').Tip} describe
 * @property {(row: number, column: number) => void} [pick]
 * @property {number} left the room for the rows' titles
 * @property {number} height
 * @property {boolean} [isSquare]
 * @property {boolean} [titlesAtEdges] a column's title is where it begins
 */

const BOTTOM = 24;
const RIGHT = 28;
const RAMP = ['heat-0', 'heat-1', 'heat-2', 'heat-3'];
/** @type {Record<string, number[]>} */
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export class Heatmap {
  /** @param {Grid} grid */
  constructor(grid) {
    this.grid = grid;
    this.least = grid.cells.reduce((low, [, , amount]) => Math.min(low, amount || low), Infinity);
    this.most = grid.cells.reduce((high, [, , amount]) => Math.max(high, amount), 0);
    /** @type {number[]?} */
    this.cursor = null;
    /** @type {{look: string, picture: HTMLCanvasElement} | undefined} */
    this.drawn = undefined;
    const attributes = { class: 'heatmap', tabindex: 0, role: 'img', 'aria-label': grid.name };
    this.surface = new Surface({ ...attributes, '--height': `${grid.height + BOTTOM}px` }, () =>
      this.paint(),
    );
    const ramp = el('i', { class: 'ramp' });
    const scale =
      this.most > this.least && el('span', {}, grid.word(this.least), ramp, grid.word(this.most));
    this.element = el('div', {}, this.surface.element, el('div', { class: 'legend' }, scale));
    this.listen(this.surface.element);
  }

  get cell() {
    const { grid } = this;
    const height = grid.height / grid.rows;
    const width = (this.surface.width - grid.left - RIGHT) / grid.columns;
    const side = Math.min(width, height);
    return grid.isSquare ? { width: side, height: side } : { width, height };
  }

  /** @param {HTMLElement} canvas */
  listen(canvas) {
    const { grid } = this;
    const pick = () => this.cursor && grid.pick?.(this.cursor[0], this.cursor[1]);
    canvas.addEventListener('pointermove', (event) => {
      const { x, y } = this.surface.pointOf(event);
      this.point(Math.floor(y / this.cell.height), Math.floor((x - grid.left) / this.cell.width));
    });
    canvas.addEventListener('pointerleave', () => this.point(-1, -1));
    canvas.addEventListener('blur', () => this.point(-1, -1));
    canvas.addEventListener('click', pick);
    canvas.addEventListener('keydown', (event) => {
      if (event.key === 'Enter') pick();
      const move = MOVES[event.key];
      if (!move) return;
      event.preventDefault();
      const [row, column] = [grid.rows, grid.columns].map((size, i) =>
        this.cursor ? Math.max(0, Math.min(size - 1, this.cursor[i] + move[i])) : 0,
      );
      this.point(row, column);
    });
  }

  /**
   * @param {number} row
   * @param {number} column
   */
  point(row, column) {
    const { grid, cell } = this;
    const isInside = row >= 0 && row < grid.rows && column >= 0 && column < grid.columns;
    this.cursor = isInside ? [row, column] : null;
    const at = this.surface.clientOf(
      grid.left + (column + 1) * cell.width,
      (row + 0.5) * cell.height,
    );
    if (isInside) showTip(grid.describe(row, column), at);
    else hideTip();
    this.surface.refresh();
  }

  /** Where several cells share a pixel the largest shows, so that none that stands out is lost. */
  picture() {
    const { grid, cell } = this;
    const wide = Math.ceil(grid.columns * Math.min(1, cell.width));
    const high = Math.ceil(grid.rows * Math.min(1, cell.height));
    const amounts = new Float64Array(wide * high);
    for (const [row, column, amount] of grid.cells) {
      const at =
        Math.floor((row * high) / grid.rows) * wide + Math.floor((column * wide) / grid.columns);
      amounts[at] = Math.max(amounts[at], amount);
    }
    const stops = RAMP.map(channels);
    const image = new ImageData(wide, high);
    amounts.forEach((amount, at) => {
      if (!amount) return;
      const share =
        this.most > this.least
          ? Math.log(amount / this.least) / Math.log(this.most / this.least)
          : 0.7;
      const place = Math.min(share, 0.999) * (stops.length - 1);
      const [from, to] = stops.slice(Math.floor(place));
      image.data.set(
        [...from.map((value, i) => value + (to[i] - value) * (place % 1)), 255],
        4 * at,
      );
    });
    const canvas = el('canvas', { width: wide, height: high });
    canvas.getContext('2d')?.putImageData(image, 0, 0);
    return canvas;
  }

  paint() {
    const { grid, cell, surface } = this;
    const [wide, high] = [cell.width * grid.columns, cell.height * grid.rows];
    if (wide <= 0) return;
    const look = `${surface.width} ${colour('paper')}`;
    if (this.drawn?.look !== look) this.drawn = { look, picture: this.picture() };
    surface.box('well', grid.left, 0, wide, high);
    surface.pen.drawImage(this.drawn.picture, grid.left, 0, wide, high);
    for (let row = 1; cell.height >= 8 && row < grid.rows; row++)
      surface.box('paper', grid.left, Math.round(row * cell.height), wide, 1);
    for (let column = 1; cell.width >= 8 && column < grid.columns; column++)
      surface.box('paper', Math.round(grid.left + column * cell.width), 0, 1, high);

    /** @type {(size: number, room: number) => number} */
    const stride = (size, room) => Math.max(1, roundUp(room / size));
    for (let row = 0; row < grid.rows; row += stride(cell.height, 18)) {
      const y = Math.max(6, (row + 0.5) * cell.height);
      surface.text('soft', grid.rowTitle(row), grid.left - 8, y, {
        room: grid.left - 8,
        align: 'right',
      });
    }
    const room = surface.pen.measureText(grid.columnTitle(grid.columns - 1)).width + 24;
    for (let column = 0; column < grid.columns; column += stride(cell.width, room)) {
      const x = grid.left + (column + (grid.titlesAtEdges ? 0 : 0.5)) * cell.width;
      surface.box('soft', Math.round(x), high, 1, 4);
      surface.text('soft', grid.columnTitle(column), x, high + 13, { align: 'center' });
    }
    if (this.cursor) {
      const [row, column] = this.cursor;
      surface.pen.strokeStyle = colour('ink');
      surface.pen.lineWidth = 2;
      surface.pen.strokeRect(
        grid.left + column * cell.width,
        row * cell.height,
        cell.width,
        cell.height,
      );
    }
  }
}
