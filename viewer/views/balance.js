// How evenly the time is spread over the ranks or the threads.
import { THREAD_STATES } from '../data/states.js';
import { columnChart } from '../ui/columns.js';
import { card, choice, el, fill, menu, tiles } from '../ui/dom.js';
import {
  bar,
  bytesColumn,
  figure,
  legend,
  statesBar,
  statesTip,
  Table,
  textColumn,
  timeColumn,
  verdictOf,
} from '../ui/table.js';
import { percent, seconds } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Row} Row */

const FEW_ROWS = 16; // more get a chart too
const MOST_FUNCTIONS = 40;

/** @param {Recording} recording */
function threadsOf(recording) {
  return recording.rows('threads').filter((row) => !row.helper && row.count === 1);
}

/**
 * The labels of the functions with the most self time.
 * @param {Row[]} threads
 */
function largestFunctions(threads) {
  const sums = new Map();
  for (const { label, self_s } of threads.flatMap((row) => row.functions ?? []))
    sums.set(label, (sums.get(label) ?? 0) + (self_s ?? 0));
  return [...sums]
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_FUNCTIONS)
    .map(([label]) => label);
}

/**
 * One function's self time in each rank or thread. A thread's list may be cut, and then the
 * function took no more than the least that is in it.
 * @param {Row[]} rows
 * @param {Row[]} threads
 * @param {string} label
 * @returns {Row[]}
 */
function functionTimes(rows, threads, label) {
  /** @param {Row} row */
  const keyOf = (row) =>
    rows[0].number === undefined ? `${row.job} ${row.rank}` : `${row.pid} ${row.number}`;
  const times = new Map(
    rows.map((row) => [keyOf(row), { ...row, time_s: 0, time_accuracy: 'exact' }]),
  );
  for (const thread of threads) {
    const sum = times.get(keyOf(thread));
    if (!sum) continue;
    const shares = (thread.functions ?? []).filter(
      (/** @type {Row} */ share) => share.label === label,
    );
    for (const share of shares) {
      sum.time_s += share.self_s ?? 0;
      if (verdictOf(share, 'self_s').accuracy !== 'exact') sum.time_accuracy = 'estimate';
    }
    if (!shares.length && (thread.functions_cut || thread.functions_folded))
      sum.time_accuracy = 'at_least';
  }
  return [...times.values()];
}

/**
 * @param {Recording} recording
 * @param {Row[]} rows with `time_s`, the figure that should be even
 * @param {string} name of that figure
 * @param {boolean} byState
 */
function present(recording, rows, name, byState) {
  /** @param {Row} row */
  const title = (row) => (row.job ? `job ${row.job}, ` : '') + recording.threadTitle(row);
  const sorted = [...rows].sort((a, b) => a.time_s - b.time_s);
  const [least, most] = [sorted[0], sorted[sorted.length - 1]];
  const mean = rows.reduce((sum, row) => sum + row.time_s, 0) / rows.length;
  const about = rows.every((row) => row.time_accuracy === 'exact') ? '' : '~';
  const longest = Math.max(...rows.map((row) => row.measured_s));
  const figures = tiles([
    ['Balance', most.time_s ? about + percent(mean / most.time_s) : '', 'mean over most'],
    ['Most', figure(most, 'time_s', seconds), title(most)],
    ['Mean', about + seconds(mean), name],
    ['Least', figure(least, 'time_s', seconds), title(least)],
  ]);
  const chart =
    rows.length > FEW_ROWS &&
    columnChart({
      name: `The time of each: ${name}`,
      columns: rows.map((row) =>
        byState
          ? THREAD_STATES.map(({ key }) => [key, row[`${key}_s`]])
          : [['running', row.time_s]],
      ),
      word: seconds,
      title: (i) => title(rows[i]),
      describe: (i) =>
        byState
          ? statesTip(rows[i], title(rows[i]))
          : { title: title(rows[i]), facts: [[name, figure(rows[i], 'time_s', seconds)]] },
      level: { amount: mean, title: `mean ${about}${seconds(mean)}` },
      left: 64,
      height: 220,
    });
  /** @param {Row} row */
  const show = (row) =>
    byState
      ? statesBar(row, longest, title(row))
      : bar(row.time_s / most.time_s, 'running', row.time_accuracy === 'exact');
  const more = [
    timeColumn('Waiting', 'sync_s', 'states_exact'),
    bytesColumn('Sent', 'sent_bytes', 'traffic_exact'),
    textColumn('Host', (row) => (recording.report.run.hosts > 1 ? row.host : undefined)),
  ];
  const table = new Table(
    [
      textColumn('Who', title),
      { title: 'Time', kind: 'name', value: (row) => row.time_s, show },
      timeColumn(byState ? 'Running' : 'Self', 'time_s'),
      ...(byState ? more : []),
    ],
    rows,
    {
      sortBy: rows.length > FEW_ROWS ? (byState ? 'Running' : 'Self') : '',
      pageRows: 2 * FEW_ROWS,
    },
  );
  const states = THREAD_STATES.filter(({ key }) => rows.some((row) => row[`${key}_s`] > 0));
  return [figures, chart, byState && legend(states), table.element];
}

/** @param {Recording} recording */
function build(recording) {
  const threads = threadsOf(recording);
  const ranks = recording.rows('ranks');
  const labels = largestFunctions(threads);
  const body = el('div');
  let rows = ranks.length > 1 ? ranks : threads;
  let chosen = 0;
  const render = () => {
    const label = labels[chosen - 1];
    const timed = label
      ? functionTimes(rows, threads, label)
      : rows.map((row) => ({
          ...row,
          time_s: row.running_s,
          time_accuracy: row.states_exact ? 'exact' : 'estimate',
        }));
    fill(body, present(recording, timed, label ? 'self time' : 'running', !label));
  };
  const kinds = { ranks: 'Ranks', threads: 'Threads' };
  const toolbar = el(
    'div',
    { class: 'toolbar' },
    ranks.length > 1 &&
      threads.length > ranks.length &&
      choice('Compare', kinds, 'ranks', (kind) => {
        rows = kind === 'ranks' ? ranks : threads;
        render();
      }),
    menu('Figure', ['Time in each state', ...labels], (index) => {
      chosen = index;
      render();
    }),
  );
  render();
  const about = `The one with the most work sets the pace for all that wait for it. ${recording.cutNote('threads')}`;
  return { element: el('div', { class: 'page' }, card('Balance', about, toolbar, body)) };
}

/** @type {import('../main.js').View} */
export const balance = {
  id: 'balance',
  title: 'Balance',
  applies: (recording) => threadsOf(recording).length > 1,
  build,
};
