// The report's other tables.
import { placeOf } from '../data/recording.js';
import { card, el } from '../ui/dom.js';
import {
  bytesColumn,
  countColumn,
  percentColumn,
  Table,
  textColumn,
  timeColumn,
} from '../ui/table.js';
import { real } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Row} Row */
/** @typedef {import('../ui/table.js').Column} Column */

const PAGE_ROWS = 8;

/** @type {(title: string, key: string) => Column} */
const name = (title, key) => textColumn(title, (row) => row[key], 'name');
/** @type {(title: string, key: string) => Column} */
const text = (title, key) => textColumn(title, (row) => row[key]?.toString());
/** @type {(title: string, key: string) => Column} */
const number = (title, key) => ({
  title,
  kind: 'number',
  value: (row) => row[key],
  show: (row) => (row[key] === undefined ? '' : real(row[key])),
});
const where = textColumn('Where', (row) => placeOf(row) || row.module);
const object = textColumn(
  'Object',
  (row) => `${row.type} ${row.name ?? row.address ?? ''}`,
  'name',
);

const heap = [
  countColumn('Allocations', 'allocations'),
  bytesColumn('Bytes', 'bytes'),
  bytesColumn('Peak', 'peak_bytes'),
  bytesColumn('Never freed', 'never_freed_bytes'),
];

/** @type {[key: string, title: string, columns: Column[]][]} */
const TABLES = [
  [
    'parallel_regions',
    'Parallel regions',
    [
      name('In function', 'function'),
      where,
      countColumn('Count', 'count'),
      timeColumn('Wall time', 'total_s', 'times_exact'),
      percentColumn('Balance', 'load_balance', 'times_exact'),
    ],
  ],
  [
    'call_sites',
    'Communication calls',
    [
      text('Call', 'name'),
      name('Called by', 'function'),
      where,
      countColumn('Calls', 'calls'),
      timeColumn('Time', 'total_s'),
      bytesColumn('Sent', 'sent_bytes', 'traffic_exact'),
    ],
  ],
  [
    'collectives',
    'Collectives',
    [
      text('Operation', 'operation'),
      name('Communicator', 'label'),
      countColumn('Calls', 'calls'),
      timeColumn('Time', 'total_s'),
      bytesColumn('Sent', 'sent_bytes'),
    ],
  ],
  [
    'tasks',
    'Tasks',
    [
      name('Entry', 'entry'),
      countColumn('Count', 'count'),
      timeColumn('Running', 'running_s'),
      timeColumn('Ready', 'ready_s'),
      timeColumn('Blocked', 'blocked_s'),
      countColumn('Switches', 'switches'),
    ],
  ],
  [
    'task_waits',
    'What tasks were blocked on',
    [
      text('Entry', 'entry'),
      object,
      text('Woken by', 'waker'),
      countColumn('Waits', 'waits'),
      timeColumn('Blocked', 'blocked_s'),
    ],
  ],
  [
    'locks',
    'Locks',
    [
      object,
      text('Rank', 'rank'),
      countColumn('Taken', 'acquisitions'),
      countColumn('Contended', 'contended', 'waits_exact'),
      timeColumn('Waited', 'wait_s', 'waits_exact'),
      timeColumn('Held', 'hold_s'),
    ],
  ],
  [
    'sync_objects',
    'Other waits',
    [
      object,
      text('Rank', 'rank'),
      countColumn('Waits', 'waits'),
      timeColumn('Waited', 'wait_s', 'waits_exact'),
    ],
  ],
  [
    'io',
    'I/O',
    [
      name('Call', 'name'),
      countColumn('Calls', 'calls'),
      timeColumn('Time', 'total_s', 'sums_exact'),
      bytesColumn('Read', 'read_bytes', 'sums_exact'),
      bytesColumn('Written', 'written_bytes', 'sums_exact'),
    ],
  ],
  ['heap_lines', 'Heap, by source line', [name('Function', 'function'), where, ...heap]],
  ['heap_tasks', 'Heap, by task', [name('Entry', 'entry'), ...heap]],
  [
    'values',
    'Annotated values',
    [
      name('Name', 'name'),
      countColumn('Count', 'count'),
      number('Least', 'min'),
      number('Mean', 'mean'),
      number('Most', 'max'),
    ],
  ],
  [
    'sampled_lines',
    'Source lines, by timer samples',
    [
      name('Function', 'function'),
      where,
      countColumn('Samples', 'self_samples'),
      percentColumn('Share', 'self_share'),
    ],
  ],
  [
    'probes',
    'What the budget limited',
    [
      name('Name', 'name'),
      text('Rank', 'rank'),
      text('Last state', 'state'),
      percentColumn('Traced', 'traced_share'),
      countColumn('Untraced calls', 'untraced_calls'),
    ],
  ],
];

/** @param {import('../data/recording.js').Recording} recording */
function build(recording) {
  const cards = TABLES.filter(([key]) => recording.rows(key).length).map(([key, title, columns]) =>
    card(
      title,
      recording.cutNote(key),
      new Table(columns, recording.rows(key), { pageRows: PAGE_ROWS }).element,
    ),
  );
  return { element: el('div', { class: 'page' }, cards) };
}

/** @type {import('../main.js').View} */
export const tables = {
  id: 'tables',
  title: 'More',
  applies: (recording) => TABLES.some(([key]) => recording.rows(key).length),
  build,
};
