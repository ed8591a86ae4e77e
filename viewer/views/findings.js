// The first view: the run in a few figures, what would gain the most time, and what to doubt.
import { placeOf } from '../data/recording.js';
import { THREAD_STATES } from '../data/states.js';
import { address, card, el, tiles } from '../ui/dom.js';
import { functionLink, intervalAddress } from '../ui/links.js';
import { bar, legend, statesBar, Table, textColumn, timeColumn } from '../ui/table.js';
import { bytes, count, percent, phrase, seconds, several, unbroken } from '../ui/words.js';
import { profileColumns, profileRows } from './profile.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Row} Row */

const TOP_ROWS = 6;
const OPEN_SOURCES = 2; // the first findings show their lines at once

/** @param {Row} run */
function endingOf(run) {
  if (run.live) return 'still running';
  if (run.signal) return `ended by signal ${run.signal}`;
  if (!run.complete) return 'the recording is incomplete';
  return run.exit_status === undefined ? '' : `exit status ${run.exit_status}`;
}

/** @param {Recording} recording */
function summary({ report }) {
  const { run, cost, efficiency, selection, thread_time: time } = report;
  const budget = cost?.budget ? `budget ${percent(cost.budget)}` : 'no budget';
  const size = run.ranks ? several(run.ranks, 'rank') : several(run.processes, 'process', 'es');
  const about = efficiency?.exact === false ? '~' : '';
  const figures = tiles([
    ['Wall time', seconds(run.wall_s), endingOf(run)],
    ['Threads', count(run.threads), size],
    [
      'Parallel efficiency',
      efficiency?.parallel >= 0 ? about + percent(efficiency.parallel) : '',
      'useful time over all time',
    ],
    [
      'Events',
      count(run.events),
      run.tool ? `traced by ${run.tool}` : `${bytes(run.size_bytes)} on disk`,
    ],
    ["Weft's cost", cost?.observed >= 0 ? `~${percent(cost.observed)}` : '', budget],
  ]);
  const mark = time?.states_exact === false ? '~' : '';
  const states = THREAD_STATES.filter(({ key }) => time?.[`${key}_s`] > 0).map(({ key, name }) => ({
    key,
    name: `${name} ${mark}${percent(time[`${key}_s`] / time.measured_s)}`,
  }));
  const part =
    selection &&
    `This page shows a selection: ${several(selection.threads, 'thread')} ` +
      `from ${seconds(selection.from_s)} to ${seconds(selection.to_s)}.`;
  return el(
    'section',
    { class: 'card', 'aria-label': 'The run' },
    figures,
    states.length > 0 && [statesBar(time, time.measured_s, 'All threads'), legend(states)],
    part && el('p', { class: 'caution' }, part),
  );
}

/**
 * @param {Row} finding
 * @param {boolean} isOpen
 */
function sourceOf(finding, isOpen) {
  const { source, line } = finding;
  if (!source)
    return finding.file && el('p', { class: 'about' }, finding.file + (line ? `:${line}` : ''));
  const lines = source.lines.map((/** @type {string} */ text, /** @type {number} */ i) =>
    el(
      source.first + i === line ? 'mark' : 'span',
      {},
      el('i', {}, String(source.first + i)),
      text,
    ),
  );
  return el(
    'details',
    { open: isOpen },
    el('summary', { title: finding.file }, placeOf(finding)),
    el('pre', { class: 'source' }, lines),
    source.changed && el('p', { class: 'caution' }, 'The file has changed since the run.'),
  );
}

/**
 * @param {Recording} recording
 * @param {Row} finding
 * @param {number} index
 */
function present(recording, finding, index) {
  const { begin_s: begin, end_s: end, function: name } = finding;
  const hasTimeline = recording.tracks.length > 0;
  /** @type {(href: string, text: string) => HTMLElement} */
  const action = (href, text) => el('a', { class: 'action', href }, text);
  const { share } = finding;
  const gain = el(
    'div',
    {},
    el('b', {}, `~${seconds(finding.seconds)}`),
    el('small', {}, `${percent(share)} of the run`),
    bar(share, 'sync'),
  );
  const story = el(
    'div',
    {},
    el('h3', {}, phrase(finding.kind)),
    el('p', {}, unbroken(finding.text)),
    finding.evidence && el('p', { class: 'about' }, unbroken(finding.evidence)),
    finding.remedy && el('p', {}, el('strong', {}, 'Remedy: '), finding.remedy),
    hasTimeline &&
      end > begin &&
      action(intervalAddress(begin, end, finding.track), 'Show its worst case in the timeline'),
    name && recording.hasLabel(name) && action(address('timeline', { find: name }), `Show ${name}`),
    sourceOf(finding, index < OPEN_SOURCES),
  );
  return el('article', { class: 'finding' }, gain, story);
}

/** @param {Recording} recording */
function findingsCard(recording) {
  const rows = recording.rows('findings');
  const about = rows.length
    ? 'The largest first, by the wall time that mending it would gain. The gains may overlap.'
    : '';
  const { verdict, caveat } = recording.report.diagnosis ?? {};
  return (
    (rows.length > 0 || verdict) &&
    card(
      'Findings',
      about,
      verdict && el('p', { class: 'verdict' }, verdict),
      caveat && el('p', { class: 'caution' }, caveat),
      rows.map((row, i) => present(recording, row, i)),
    )
  );
}

/** @param {Recording} recording */
function stancesCard(recording) {
  const { run, standstill } = recording.report;
  if (!standstill || !(run.live || standstill.waiting)) return false;
  const columns = [
    textColumn('Who', (row) => row.label),
    textColumn('State', (row) => (row.stuck ? 'stuck' : row.state)),
    timeColumn('For at least', 'for_s'),
    textColumn('In', (row) => row.call ?? ''),
    textColumn('At', (row) => `${row.function ?? ''} ${placeOf(row)}`),
    textColumn('Waits for', (row) => row.waits_for ?? '', 'name'),
  ];
  const cycles = recording.rows('cycles').map((row) => row.text);
  const verdict = standstill.deadlock === 'certain' ? 'Deadlock' : 'Possible deadlock';
  const texts = cycles.length || !standstill.text ? cycles : [standstill.text];
  return card(
    run.live ? 'Where each thread is now' : 'Where each thread was at the end',
    recording.cutNote('stances'),
    texts.map((text) => el('p', { class: 'caution' }, `${verdict}: ${text}`)),
    new Table(columns, recording.rows('stances'), { pageRows: TOP_ROWS }).element,
  );
}

/** @param {Recording} recording */
function criticalCard(recording) {
  const rows = recording.rows('critical_path');
  const most = Math.max(...rows.map((row) => row.seconds));
  /** @type {import('../ui/table.js').Column[]} */
  const columns = [
    {
      ...textColumn('Name', (row) => row.function, 'name'),
      show: (row) => functionLink(recording, row.function),
    },
    {
      title: 'Share',
      kind: 'meter',
      value: (row) => row.seconds,
      show: (row) => bar(row.seconds / most, 'running', row.exact),
    },
    timeColumn('On the path', 'seconds'),
  ];
  const about =
    'The chain of work that sets the wall time. Speeding up anything else gains nothing.';
  return (
    rows.length > 0 &&
    card('Critical path', about, new Table(columns, rows, { pageRows: TOP_ROWS }).element)
  );
}

/** @param {Recording} recording */
function profileCard(recording) {
  const rows = profileRows(recording);
  const table = new Table(profileColumns(recording, rows), rows, {
    sortBy: 'Self',
    pageRows: TOP_ROWS,
  });
  return (
    rows.length > 0 && card('Where the time goes', 'Self time, summed over threads.', table.element)
  );
}

/** @param {Recording} recording */
function build(recording) {
  const notes = recording.rows('notes');
  const losses = notes.filter((note) => note.level === 'lost');
  const others = notes.filter((note) => note.level !== 'lost');
  const element = el(
    'div',
    { class: 'page' },
    losses.map((note) => el('p', { class: 'caution' }, note.text)),
    summary(recording),
    stancesCard(recording),
    findingsCard(recording),
    el('div', { class: 'halves' }, criticalCard(recording), profileCard(recording)),
    others.length > 0 &&
      card(
        'Notes',
        recording.cutNote('notes'),
        el(
          'ul',
          { class: 'notes' },
          others.map((note) => el('li', {}, note.text)),
        ),
      ),
  );
  return { element };
}

/** @type {import('../main.js').View} */
export const findings = { id: 'findings', title: 'Findings', applies: () => true, build };
