// The time and calls of each function, region and construct.
import { placeOf, titleOf } from '../data/recording.js';
import { STATES } from '../data/states.js';
import { card, el, searchBox } from '../ui/dom.js';
import { functionLink } from '../ui/links.js';
import { bar, countColumn, Table, textColumn, timeColumn, verdictOf } from '../ui/table.js';
import { PALETTE, shadeOf } from '../ui/theme.js';
import { mark, percent } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Row} Row */

/** @param {Recording} recording */
export function profileRows(recording) {
  return ['functions', 'regions', 'constructs'].flatMap((name) => recording.rows(name));
}

/**
 * The name, the share of all threads' time, and the self time.
 * @param {Recording} recording
 * @param {Row[]} rows
 * @returns {import('../ui/table.js').Column[]}
 */
export function profileColumns(recording, rows) {
  const whole = recording.report.thread_time?.measured_s;
  const most = rows.reduce((high, row) => Math.max(high, row.self_s ?? 0), 0);
  /** @param {Row} row */
  const share = (row) => {
    if (row.self_s === undefined) return '';
    const { accuracy } = verdictOf(row, 'self_s');
    const shade =
      PALETTE[
        shadeOf(
          row.name,
          STATES.findIndex(({ key }) => key === row.state),
        )
      ];
    const text = el('span', {}, mark(accuracy) + percent(row.self_s / whole));
    return el('div', { class: 'share' }, bar(row.self_s / most, shade, accuracy === 'exact'), text);
  };
  return [
    {
      title: 'Name',
      kind: 'name',
      value: titleOf,
      show: (row) => functionLink(recording, titleOf(row)),
    },
    {
      title: 'Share',
      kind: 'meter',
      value: (row) => (whole ? row.self_s : undefined),
      show: share,
    },
    timeColumn('Self', 'self_s'),
  ];
}

/** @param {Recording} recording */
function build(recording) {
  const rows = profileRows(recording);
  const columns = [
    ...profileColumns(recording, rows),
    timeColumn('Total', 'total_s'),
    countColumn('Calls', 'calls'),
    countColumn('Threads', 'threads', 'spread_exact'),
    textColumn('Where', (row) => placeOf(row) || row.module || row.model),
  ];
  const table = new Table(columns, rows, { sortBy: 'Self' });
  const box = searchBox('Filter by name or place', (text) =>
    table.setRows(
      rows.filter((row) =>
        `${titleOf(row)} ${row.module ?? ''} ${placeOf(row)}`.toLowerCase().includes(text),
      ),
    ),
  );
  const about =
    "Times are summed over threads, with Weft's cost taken out. Self time leaves out callees; a function's includes the constructs and regions in its code. ~ marks an estimate, and ≥ and ≤ a bound.";
  const toolbar = el('div', { class: 'toolbar' }, box);
  return {
    element: el(
      'div',
      { class: 'page' },
      card('Profile', `${about} ${recording.cutNote('functions')}`, toolbar, table.element),
    ),
  };
}

/** @type {import('../main.js').View} */
export const profile = {
  id: 'profile',
  title: 'Profile',
  applies: (recording) => profileRows(recording).length > 0,
  build,
};
