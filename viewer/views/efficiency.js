// The POP efficiencies as a tree, and the waits that make up the loss.
import { placeOf } from '../data/recording.js';
import { card, el, tiles } from '../ui/dom.js';
import { functionLink } from '../ui/links.js';
import { bar, Table, textColumn, timeColumn } from '../ui/table.js';
import { percent, phrase, real, seconds } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Row} Row */
/** @typedef {[key: string, title: string, loss: string, factors?: Factor[]]} Factor */

const GOOD = 0.8; // POP's threshold
const WAIT_ROWS = 10;

/** @type {Factor} */
const BY_CAUSE = [
  'parallel',
  'Parallel efficiency',
  'The share of the time that is useful work.',
  [
    ['load_balance', 'Load balance', 'Falls when some have more work than others.'],
    [
      'communication',
      'Communication',
      'Falls when even the busiest one has to wait.',
      [
        ['serialization', 'Serialisation', 'Falls when they take turns, on any network.'],
        ['transfer', 'Transfer', 'Falls with the time that data takes to move.'],
      ],
    ],
  ],
];

/** @type {Factor} */
const OF_THREADS = [
  'thread',
  'Between threads',
  'Falls when threads of a process have no work.',
  [
    ['parallel_region', 'Parallel regions', 'Falls with waits and overhead inside them.'],
    ['serial_region', 'Serial code', 'Falls when one thread works alone.'],
  ],
];

/** @type {Factor} */
const BY_LEVEL = [
  'parallel',
  'Parallel efficiency',
  'The same figure, split another way.',
  [
    [
      'process',
      'Between processes',
      'Falls with the time in communication.',
      [
        ['process_load_balance', 'Load balance', 'Falls when some ranks have more work.'],
        ['process_communication', 'Communication', 'Falls when even the busiest rank waits.'],
      ],
    ],
    OF_THREADS,
  ],
];

/**
 * @param {Row} efficiency
 * @param {Factor} root
 */
function treeOf(efficiency, root) {
  /** @type {(factor: Factor) => Factor[]} */
  const factorsOf = ([, , , factors = []]) => factors.filter(([key]) => key in efficiency);
  /** @type {(factor: Factor) => number[]} */
  const leaves = (factor) =>
    factorsOf(factor).length ? factorsOf(factor).flatMap(leaves) : [efficiency[factor[0]]];
  const worst = Math.min(...leaves(root));
  /** @type {(factor: Factor) => HTMLElement} */
  const item = (factor) => {
    const [key, title, loss] = factor;
    const value = efficiency[key];
    const below = factorsOf(factor);
    const isWorst = !below.length && value === worst && value < GOOD;
    const box = el(
      'div',
      { class: `factor${isWorst ? ' worst' : ''}` },
      el('h3', {}, title, el('b', {}, (efficiency.exact ? '' : '~') + percent(value))),
      bar(value, value < GOOD ? 'sync' : 'running', efficiency.exact),
      el('small', {}, isWorst && el('strong', {}, 'The largest loss. '), loss),
    );
    return el('li', {}, box, below.length > 0 && el('ul', {}, below.map(item)));
  };
  return el('ul', { class: 'tree' }, item(root));
}

/** @param {Row} efficiency */
function figuresOf(efficiency) {
  /** @type {(key: string, word: (value: number) => string, mark?: string) => string} */
  const known = (key, word, mark = efficiency.exact ? '' : '~') =>
    key in efficiency ? mark + word(efficiency[key]) : '';
  return tiles([
    ['Run time', known('runtime_s', seconds, '')],
    ['On an ideal network', efficiency.ranks > 1 ? known('ideal_s', seconds, '~') : ''],
    ['Useful time, mean', known('useful_mean_s', seconds)],
    ['Useful time, most', known('useful_max_s', seconds)],
    ['Instructions a cycle', known('ipc', real)],
  ]);
}

/** @param {Recording} recording */
function waitsCard(recording) {
  const isExact = recording.report.diagnosis.exact;
  const rows = recording.rows('waits').map((row) => ({
    ...row,
    seconds_accuracy: row.estimated_s ? 'estimate' : isExact ? 'exact' : 'at_least',
  }));
  /** @type {(title: string, key: string) => import('../ui/table.js').Column} */
  const linked = (title, key) => ({
    ...textColumn(title, (row) => row[key]),
    show: (row) => functionLink(recording, row[key]),
  });
  const columns = [
    textColumn('Kind', (row) => phrase(row.kind) + (row.of_tasks ? ' (tasks)' : '')),
    textColumn('Call', (row) => row.call),
    linked('Waited in', 'function'),
    textColumn('Where', placeOf),
    linked('Root cause', 'cause'),
    timeColumn('Waited', 'seconds'),
  ];
  const about = `Summed over threads. ${recording.cutNote('waits')}`;
  return (
    rows.length > 0 &&
    card('Waits and their causes', about, new Table(columns, rows, { pageRows: WAIT_ROWS }).element)
  );
}

/** @param {Recording} recording */
function build(recording) {
  const { efficiency } = recording.report;
  const about = `Each figure is the product of those to its right. Above ${100 * GOOD}% is good.`;
  const element = el(
    'div',
    { class: 'page' },
    efficiency && card('Efficiency', about, figuresOf(efficiency), treeOf(efficiency, BY_CAUSE)),
    efficiency?.thread >= 0 &&
      card('By level', '', treeOf(efficiency, efficiency.ranks > 1 ? BY_LEVEL : OF_THREADS)),
    waitsCard(recording),
  );
  return { element };
}

/** @type {import('../main.js').View} */
export const efficiency = {
  id: 'efficiency',
  title: 'Efficiency',
  applies: (recording) => 'efficiency' in recording.report || recording.rows('waits').length > 0,
  build,
};
