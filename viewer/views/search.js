// The experiments of --search, as a tree for each phase.
import { card, el, toggle } from '../ui/dom.js';
import { functionLink, intervalAddress } from '../ui/links.js';
import { bar } from '../ui/table.js';
import { bytes, count, percent, seconds } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Row} Row */
/** @typedef {{row: Row, children: Branch[]}} Branch */

/** @type {Record<string, [title: string, shade: string]>} */
const HYPOTHESES = {
  cpu: ['CPU-bound', 'running'],
  sync: ['Synchronisation', 'sync'],
  comm: ['Communication', 'blocked'],
  io: ['I/O', 'io'],
  small: ['Many small operations', 'tool'],
};

/**
 * The roots, in one list for each phase and host.
 * @param {Row[]} rows
 */
function treesOf(rows) {
  /** @type {Branch[][]} */
  const trees = [];
  /** @type {Map<number, Branch>} */
  const branches = new Map();
  for (const row of rows) {
    const branch = { row, children: [] };
    branches.set(row.id, branch);
    if (!row.parent && (row.hypothesis === 'cpu' || !trees.length)) trees.push([]);
    (branches.get(row.parent)?.children ?? trees[trees.length - 1]).push(branch);
  }
  return trees;
}

/**
 * @param {Recording} recording
 * @param {Row} row
 */
function titleOf(recording, row) {
  if (!row.parent) return [el('b', {}, HYPOTHESES[row.hypothesis][0])];
  if (row.kind === 'cause') return [row.name === 'calls' ? 'many small calls' : row.name];
  const name = row.kind === 'function' ? functionLink(recording, row.name) : row.name;
  return [el('span', { class: 'kind' }, row.kind), ' ', name];
}

/** @param {Row} row */
function remarkOn(row) {
  if (row.reason?.includes('budget'))
    return `${row.reason}: it needs ${(100 * row.predicted_cost).toPrecision(2)}%`;
  if (row.reason) return row.reason;
  if (row.operation_s && (row.result === 'true' || row.name === 'calls')) {
    const size = row.operation_bytes ? `${bytes(row.operation_bytes)} and ` : '';
    return `${count(row.operations_per_s)} a second, of ${size}${seconds(row.operation_s)} each`;
  }
  return row.of_focus ? 'of its own time' : '';
}

/**
 * @param {Branch} branch
 * @returns {boolean}
 */
function leadsSomewhere({ row, children }) {
  return row.result !== 'false' || children.some(leadsSomewhere);
}

/**
 * @param {Recording} recording
 * @param {Branch} branch
 * @returns {HTMLElement}
 */
function present(recording, branch) {
  const { row, children } = branch;
  const remark = remarkOn(row);
  const isMeasured = row.share !== undefined;
  const meter = isMeasured && bar(row.share, HYPOTHESES[row.hypothesis][1], row.result === 'true');
  const line = el(
    'div',
    { class: `experiment is-${row.result}`, title: row.focus },
    el('span', {}, titleOf(recording, row), ' ', remark && el('small', {}, `· ${remark}`)),
    el('span', { class: 'result' }, row.result),
    el('span', { class: 'gauge', '--threshold': row.threshold }, meter),
    el('span', {}, isMeasured && `${percent(row.share)} ±${Math.ceil(100 * row.share_error)}`),
    el('span', {}, seconds(row.at_s)),
  );
  const below = children.map((child) => present(recording, child));
  return el(
    'li',
    { class: row.parent && !leadsSomewhere(branch) ? 'dead-end' : undefined },
    line,
    below.length > 0 && el('ul', {}, below),
  );
}

/**
 * @param {Recording} recording
 * @param {Branch[]} roots
 * @param {boolean} isOneOfMany
 */
function treeCard(recording, roots, isOneOfMany) {
  const { phase, host, phase_from_s: from, phase_to_s: to } = roots[0].row;
  const where = recording.report.run.hosts > 1 ? ` on ${host}` : '';
  const headings = ['Hypothesis and focus', 'Result', '', 'Share', 'At'].map((text) =>
    el('span', {}, text),
  );
  const branches = roots.map((root) => present(recording, root));
  return card(
    isOneOfMany ? `Phase ${phase}${where}, from ${seconds(from)} to ${seconds(to)}` : 'Search',
    '',
    isOneOfMany &&
      recording.tracks.length > 0 &&
      el(
        'a',
        { class: 'action', href: intervalAddress(from, to, undefined) },
        'Show in the timeline',
      ),
    el('div', { class: 'experiment headings' }, headings),
    el('ul', { class: 'experiments' }, branches),
  );
}

/** @param {Recording} recording */
function build(recording) {
  const trees = treesOf(recording.rows('search'));
  const about =
    "Shares are of the threads' time, with half of a 95% interval. The tick on a bar is the " +
    'threshold. A deferred experiment has no verdict, and says why. ';
  const element = el(
    'div',
    { class: 'page without-dead-ends' },
    el(
      'div',
      { class: 'toolbar' },
      toggle('Show false refinements', false, (shows) => {
        element.classList.toggle('without-dead-ends', !shows);
      }),
      el('span', { class: 'about' }, about + recording.cutNote('search')),
    ),
    trees.map((roots) => treeCard(recording, roots, trees.length > 1)),
  );
  return { element };
}

/** @type {import('../main.js').View} */
export const search = {
  id: 'search',
  title: 'Search',
  applies: (recording) => recording.rows('search').length > 0,
  build,
};
