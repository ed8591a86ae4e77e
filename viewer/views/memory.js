// Which data is hot: each object by address and time, with who touches it and how it is shared.
import { Reader } from '../data/packet.js';
import { card, el, fill, menu, tiles } from '../ui/dom.js';
import { Heatmap } from '../ui/heatmap.js';
import { bytesColumn, countColumn, figure, Table, textColumn } from '../ui/table.js';
import { bytes, count, moment, percent, seconds } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Row} Row */

const LEAST_ADDRESS = 2 ** 40; // a dynamic window's offsets are addresses
/** @type {Record<string, string>} */
const SHARINGS = { none: '', read: 'read-only', true: 'true', false: 'false' };
/** @type {Record<string, string>} */
const SOURCES = { rma: 'one-sided calls', sample: 'samples', watchpoint: 'watchpoints' };

/** @param {number} offset */
function offsetWord(offset) {
  return offset < LEAST_ADDRESS ? count(offset) : `0x${offset.toString(16)}`;
}

/** @param {Row} band */
function ownerOf({ rank, lastRank, pid }) {
  if (rank >= 0) return lastRank > rank ? `ranks ${rank}–${lastRank}` : `rank ${rank}`;
  return pid >= 0 ? `pid ${pid}` : '';
}

/** @param {Row} object */
function sharingOf(object) {
  return object.migratory ? 'migratory' : SHARINGS[object.sharing];
}

/**
 * @param {Recording} recording
 * @param {Row} object
 */
function heatOf(recording, object) {
  if (!object.heat)
    return el(
      'p',
      { class: 'about' },
      'Only the busiest objects have a map, made from the events.',
    );
  const { beginS, intervalS, intervals } = recording.head.heat;
  /** @type {Row[]} */
  const bands = object.heat.bands;
  const amounts = new Map();
  for (const reader = new Reader(recording.body, object.heat.cells); reader.more;)
    amounts.set(reader.number(), reader.number());
  const hasOwners = new Set(bands.map(ownerOf)).size > 1 || object.kind === 'window';
  /** @type {(band: Row, text: string) => string} */
  const owned = (band, text) => (hasOwners && ownerOf(band) ? `${ownerOf(band)}: ${text}` : text);
  /** @param {number} column */
  const time = (column) =>
    moment(beginS + column * intervalS, intervalS, beginS + intervals * intervalS);
  return new Heatmap({
    name: `${object.name} by address and time`,
    rows: bands.length,
    columns: intervals,
    cells: [...amounts].map(([at, amount]) => [Math.floor(at / intervals), at % intervals, amount]),
    rowTitle: (row) => owned(bands[row], offsetWord(bands[row].begin)),
    columnTitle: time,
    titlesAtEdges: true,
    word: (amount) => `~${count(amount)}`,
    describe: (row, column) => ({
      title: owned(
        bands[row],
        `bytes ${offsetWord(bands[row].begin)}–${offsetWord(bands[row].end - 1)}`,
      ),
      facts: [
        ['time', `${time(column)} to ${time(column + 1)}`],
        [
          object.source === 'sample' ? 'samples' : 'touches',
          `~${count(amounts.get(row * intervals + column) ?? 0)}`,
        ],
      ],
    }),
    left: hasOwners ? 150 : 110,
    height: Math.min(48 * bands.length, 384),
  }).element;
}

/** @param {Row} object */
function figuresOf(object) {
  const about = object.exact ? '' : '~';
  const isSampled = object.source === 'sample';
  const owner = object.hot_rank >= 0 ? `rank ${object.hot_rank}: ` : '';
  return tiles([
    isSampled
      ? ['CPU time', `~${seconds(object.sampled_s)}`, `${count(object.samples)} samples`]
      : ['Accesses', figure(object, 'accesses', count), SOURCES[object.source]],
    ['Size', object.size_bytes ? bytes(object.size_bytes) : '', object.kind],
    [
      'Local',
      object.local_share >= 0 ? about + percent(object.local_share) : '',
      object.placed_local_share >= 0 ? `could be ~${percent(object.placed_local_share)}` : '',
    ],
    [
      'Hot range',
      object.hot_end ? about + percent(object.hot_share) : '',
      object.hot_end && `${owner}${offsetWord(object.hot_begin)}–${offsetWord(object.hot_end - 1)}`,
    ],
    ['Sharing', sharingOf(object), `${object.evidence} evidence`],
  ]);
}

/**
 * @param {string} title
 * @param {Row[]} rows each with its `text`
 * @param {string} [advice]
 */
function adviceCard(title, rows, advice) {
  const table = new Table([textColumn('Evidence', (row) => row.text, 'name')], rows, {
    pageRows: 6,
  });
  const remedy = advice && el('p', {}, el('b', {}, 'Try: '), advice);
  return (
    (rows.length > 0 || Boolean(advice)) &&
    card(title, '', remedy, rows.length > 0 && table.element)
  );
}

/** @param {Row} user its counts by operation are as accurate as their sum */
function marked(user) {
  const marks = ['reads', 'writes', 'atomics'].map((key) => [
    `${key}_accuracy`,
    user.accesses_accuracy,
  ]);
  return { ...user, ...Object.fromEntries(marks) };
}

/**
 * @param {Recording} recording
 * @param {Row} object
 */
function present(recording, object) {
  const meaning =
    object.source === 'sample'
      ? 'A sample stands for CPU time spent at a load or store, not for one access.'
      : 'An access counts once in each granule that it touches.';
  const about = `Addresses run down and time runs across. ${meaning} The scale is logarithmic.`;
  const columns = [
    textColumn('Thread', (row) => recording.threadTitle(row), 'name'),
    countColumn('Accesses', 'accesses'),
    textColumn('Counted by', (row) => SOURCES[row.source]),
    countColumn('Reads', 'reads'),
    countColumn('Writes', 'writes'),
    countColumn('Atomics', 'atomics'),
  ];
  return [
    card(object.name, about, figuresOf(object), heatOf(recording, object)),
    adviceCard('Sharing', object.pairs, object.remedy),
    adviceCard('Placement', object.placement, object.advice),
    card(
      'Who touches it',
      '',
      new Table(columns, object.users.map(marked), { pageRows: 8 }).element,
    ),
  ];
}

/** @param {Row} row a row of the matrix */
function partiesOf(row) {
  return ['from', 'to'].map((end) => ({
    rank: row[`${end}_rank`],
    pid: row[`${end}_pid`],
    number: row[`${end}_thread`],
  }));
}

/** @param {Recording} recording */
function matrixOf(recording) {
  const rows = recording
    .rows('memory_matrix')
    .map((row) => (row.via === 'rma' ? row : { ...row, count_accuracy: 'estimate' }));
  const columns = [
    textColumn('From', (row) => recording.threadTitle(partiesOf(row)[0])),
    textColumn('To', (row) => recording.threadTitle(partiesOf(row)[1])),
    textColumn('Through', (row) => (row.via === 'rma' ? 'windows' : 'shared lines'), 'name'),
    countColumn('Count', 'count'),
    bytesColumn('Bytes', 'bytes'),
  ];
  const table = new Table(columns, rows, { pageRows: 8 });
  return (
    rows.length > 0 &&
    card('Who communicates with whom', recording.cutNote('memory_matrix'), table.element)
  );
}

/** @param {Recording} recording */
function build(recording) {
  const objects = recording.rows('memory');
  const body = el('div', { class: 'stack' });
  /** @param {number} index */
  const render = (index) => fill(body, present(recording, objects[index]));
  const chooser = menu(
    'Object',
    objects.map((row) => row.name),
    render,
  );
  chooser.selectedIndex = Math.max(
    0,
    objects.findIndex((row) => row.gain_s > 0 || row.advice),
  );
  const columns = [
    textColumn('Object', (row) => row.name, 'name'),
    textColumn('Kind', (row) => row.kind),
    countColumn('Accesses', 'accesses'),
    textColumn('Counted by', (row) => SOURCES[row.source]),
    textColumn('Sharing', sharingOf),
  ];
  const all = card(
    'Objects',
    recording.cutNote('memory'),
    new Table(columns, objects, { pageRows: 10 }).element,
  );
  const toolbar = el('div', { class: 'toolbar' }, chooser);
  return {
    element: el(
      'div',
      { class: 'page' },
      toolbar,
      render(chooser.selectedIndex),
      all,
      matrixOf(recording),
    ),
  };
}

/** @type {import('../main.js').View} */
export const memory = {
  id: 'memory',
  title: 'Memory',
  applies: (recording) => recording.rows('memory').length > 0,
  build,
};
