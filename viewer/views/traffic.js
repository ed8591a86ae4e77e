// Who sent how much to whom, and in what sizes.
import { Reader } from '../data/packet.js';
import { card, choice, el, fill, menu, tiles } from '../ui/dom.js';
import { Heatmap } from '../ui/heatmap.js';
import { bar, bytesColumn, countColumn, Table, textColumn } from '../ui/table.js';
import { bytes, count } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Row} Row */

/** @param {Row} matrix */
function nameOf({ job, model, op }) {
  return `${job > 0 ? `Job ${job}: ` : ''}${model.toUpperCase()} ${op || 'message'}s`;
}

/**
 * @param {Recording} recording
 * @param {Row} matrix
 */
function readCells(recording, matrix) {
  const cells = [];
  for (const reader = new Reader(recording.body, matrix.cells); reader.more;) {
    const [from, to] = [reader.number(), reader.number()];
    cells.push({ from, to, count: reader.number(), bytes: reader.number(), exact: matrix.exact });
  }
  return cells;
}

/**
 * @param {Recording} recording
 * @param {Row} matrix
 */
function sizesOf(recording, { model, op }) {
  const rows = recording
    .rows('sizes')
    .filter((row) => row.model === model && row.kind === (op || 'message') && !row.inner);
  const most = Math.max(...rows.map((row) => row.count));
  /** @type {import('../ui/table.js').Column[]} */
  const columns = [
    {
      title: 'Size from',
      kind: 'number',
      value: (row) => row.min_bytes,
      show: (row) => bytes(row.min_bytes),
    },
    {
      title: 'Share',
      kind: 'name',
      value: (row) => row.count,
      show: (row) => bar(row.count / most, 'running', row.exact),
    },
    countColumn('Count', 'count'),
    bytesColumn('Bytes', 'bytes'),
  ];
  return rows.length > 0 && card('Sizes', '', new Table(columns, rows).element);
}

/**
 * @param {Recording} recording
 * @param {Row} matrix
 * @param {'bytes' | 'count'} measure
 */
function present(recording, matrix, measure) {
  const cells = readCells(recording, matrix);
  const { bandSize, ranks } = matrix;
  const size = Math.ceil(ranks / bandSize);
  const places = new Map(cells.map((cell) => [cell.from * size + cell.to, cell]));
  const mark = matrix.exact ? '' : '≥ ';
  const [from, to] = matrix.op ? ['Origin', 'Target'] : ['Sender', 'Receiver'];
  /** @param {number} band */
  const title = (band) =>
    bandSize > 1
      ? `${band * bandSize}–${Math.min(ranks, (band + 1) * bandSize) - 1}`
      : String(band);
  const map = new Heatmap({
    name: `${nameOf(matrix)} by ${from} and ${to}`,
    rows: size,
    columns: size,
    cells: cells.map((cell) => [cell.from, cell.to, cell[measure]]),
    rowTitle: title,
    columnTitle: title,
    word: measure === 'bytes' ? bytes : count,
    describe(row, column) {
      const cell = places.get(row * size + column);
      return {
        title: `rank ${title(row)} → rank ${title(column)}`,
        facts: [
          ['count', mark + count(cell?.count ?? 0)],
          ['bytes', mark + bytes(cell?.bytes ?? 0)],
        ],
      };
    },
    left: bandSize > 1 ? 72 : 44,
    height: Math.min(120 * size, 470),
    isSquare: true,
  });
  const [calls, volume] = [
    cells.reduce((sum, cell) => sum + cell.count, 0),
    cells.reduce((sum, cell) => sum + cell.bytes, 0),
  ];
  const figures = tiles([
    ['Count', mark + count(calls)],
    ['Bytes', mark + bytes(volume)],
    ['Mean size', (mark && '~') + bytes(Math.round(volume / calls))],
  ]);
  const columns = [
    textColumn(from, (cell) => `rank ${title(cell.from)}`),
    textColumn(to, (cell) => `rank ${title(cell.to)}`),
    countColumn('Count', 'count'),
    bytesColumn('Bytes', 'bytes'),
  ];
  const pairs = new Table(columns, cells, {
    sortBy: measure === 'bytes' ? 'Bytes' : 'Count',
    pageRows: 6,
  });
  const about = `Each row is one ${from.toLowerCase()}, and each column one ${to.toLowerCase()}. The scale is logarithmic.`;
  const caution =
    mark && el('p', { class: 'caution' }, 'Some calls were not seen, so these are lower bounds.');
  return [
    card(nameOf(matrix), about, figures, caution, map.element),
    el(
      'div',
      { class: 'stack' },
      card('Busiest pairs', '', pairs.element),
      sizesOf(recording, matrix),
    ),
  ];
}

/** @param {Recording} recording */
function build(recording) {
  /** @type {Row[]} */
  const matrices = recording.head.matrices;
  const body = el('div', { class: 'halves' });
  let [matrix] = matrices;
  /** @type {'bytes' | 'count'} */
  let measure = 'bytes';
  const render = () => fill(body, present(recording, matrix, measure));
  const toolbar = el(
    'div',
    { class: 'toolbar' },
    menu('Traffic', matrices.map(nameOf), (index) => {
      matrix = matrices[index];
      render();
    }),
    choice('Measure', { bytes: 'Bytes', count: 'Count' }, 'bytes', (chosen) => {
      measure = chosen;
      render();
    }),
  );
  return { element: el('div', { class: 'page' }, toolbar, render()) };
}

/** @type {import('../main.js').View} */
export const traffic = {
  id: 'traffic',
  title: 'Traffic',
  applies: (recording) => recording.head.matrices.length > 0,
  build,
};
