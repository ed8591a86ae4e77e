// The figures of the selected interval, or of what is in view.
import { ACCESS, MESSAGE } from '../data/scene.js';
import { REST, Tally } from '../data/spans.js';
import { UNSURE } from '../data/states.js';
import { button, el, swatch } from '../ui/dom.js';
import { bar } from '../ui/table.js';
import { PALETTE } from '../ui/theme.js';
import { bytes, count, moment, percent, seconds, several, shortName } from '../ui/words.js';
import { cautionsOf, stateOf } from './describe.js';
import { doubtSeries, untracedSeries } from './layout.js';

/** @typedef {import('../data/recording.js').Track} Track */
/** @typedef {import('./source.js').Interval} Interval */
/** @typedef {import('./stage.js').Stage} Stage */
/** @typedef {{name: string, shade: string, time: number, find?: string}} Entry */

const MOST_FUNCTIONS = 12;
const LEAST_S = 1e-10; // less comes from rounding a selection's ends

/**
 * Adds up the labels that have one name.
 * @param {Tally} tally
 * @param {(label: number) => Omit<Entry, 'time'>} describe
 */
function entriesOf(tally, describe) {
  /** @type {Map<string, Entry>} */
  const entries = new Map();
  for (const [label, time] of tally.seconds) {
    if (time < LEAST_S) continue;
    const entry = describe(label);
    entries.set(entry.name, { ...entry, time: time + (entries.get(entry.name)?.time ?? 0) });
  }
  return [...entries.values()].sort((a, b) => b.time - a.time);
}

/**
 * @param {Entry[]} entries
 * @param {number} whole
 * @param {boolean} isExact
 * @param {(text: string) => void} search
 */
function listOf(entries, whole, isExact, search) {
  const mark = isExact ? '' : '~';
  const items = entries.map(({ name, shade, time, find }) =>
    el(
      'li',
      {},
      swatch(shade),
      find
        ? button(shortName(name, 22), () => search(find), { title: name })
        : el('span', {}, name),
      el('b', {}, mark + seconds(time)),
      el('small', {}, percent(time / whole)),
      bar(time / whole, shade, isExact),
    ),
  );
  return el('ul', { class: 'shares' }, items);
}

/**
 * @param {Stage} stage
 * @param {Interval} interval
 * @param {Track[]} tracks all threads, or all tasks
 * @param {string} title
 * @param {(text: string) => void} search
 */
function sectionOf(stage, interval, tracks, title, search) {
  const { recording, source } = stage;
  const [states, functions] = [new Tally(), new Tally()];
  let [isDoubtful, isUntraced] = [false, false];
  for (const track of tracks) {
    const lane = source.laneFor(interval, track);
    lane?.states.addUp(interval.begin, interval.end, states);
    lane?.innermost.addUp(interval.begin, interval.end, functions);
    isDoubtful ||= cautionsOf(doubtSeries(source.overview, track), interval).length > 0;
    isUntraced ||= cautionsOf(untracedSeries(source.overview, track), interval).length > 0;
  }
  if (!states.total()) return [];
  isDoubtful ||= [...states.seconds.keys()].some((label) => label & UNSURE);
  const byState = entriesOf(states, (label) => ({
    name: stateOf(label).name,
    shade: stateOf(label).key,
  }));
  const byFunction = entriesOf(functions, (id) => {
    const { title: name, kind } = recording.label(id);
    return { name, shade: PALETTE[stage.plainShade(id)], find: kind === 'none' ? '' : name };
  });
  const isSummarised = functions.estimated || functions.seconds.has(REST);
  const caution =
    isDoubtful || isUntraced
      ? "~ Some calls here were not traced. Their time counts as their callers'."
      : (states.estimated || isSummarised) && '~ Worked out from summaries of short calls.';
  const isExact = !isSummarised && !isUntraced && !isDoubtful;
  return [
    el('h3', {}, title),
    listOf(byState, states.total(), !states.estimated && !isDoubtful, search),
    byFunction.length > 0 && el('h3', {}, 'Self time'),
    listOf(byFunction.slice(0, MOST_FUNCTIONS), functions.total(), isExact, search),
    caution && el('p', { class: 'caution' }, caution),
  ];
}

/**
 * @param {Stage} stage
 * @param {Interval} interval
 * @param {Track[]} tracks
 */
function trafficOf(stage, interval, tracks) {
  const scene = stage.source.sceneFor(interval, tracks);
  const ids = new Set(tracks.map((track) => track.id));
  const mark = scene.arrows.length < scene.arrowCount ? '≥ ' : '';
  const kinds = { [MESSAGE]: 'messages', [ACCESS]: 'remote accesses' };
  const items = Object.entries(kinds).flatMap(([kind, name]) => {
    const arrows = scene.arrows.filter(
      (arrow) =>
        arrow.kind === Number(kind) &&
        arrow.to >= interval.begin &&
        arrow.to <= interval.end &&
        (ids.has(arrow.fromTrack) || ids.has(arrow.toTrack)),
    );
    const size = arrows.reduce((sum, arrow) => sum + arrow.amount, 0);
    return arrows.length
      ? el('p', {}, `${mark}${count(arrows.length)} ${name}, ${mark}${bytes(size)}`)
      : [];
  });
  return items.length ? [el('h3', {}, 'Traced traffic'), ...items] : [];
}

/**
 * @param {Stage} stage
 * @param {(text: string) => void} search
 */
export function statistics(stage, search) {
  const { selection } = stage;
  const interval = selection ?? stage;
  const length = interval.end - interval.begin;
  const tracks = selection?.track ? [selection.track] : stage.tracks;
  const threads = tracks.filter((track) => track.number !== undefined);
  const tasks = tracks.filter((track) => track.number === undefined);
  const [from, to] = [interval.begin, interval.end].map((time) =>
    moment(time, length / 100, interval.end),
  );
  const one = selection?.track?.title;
  return [
    el('h2', {}, selection ? 'Selection' : 'In view', el('b', {}, seconds(length))),
    el('p', { class: 'about' }, `${from} to ${to}`),
    ...sectionOf(stage, interval, threads, one ?? several(threads.length, 'thread'), search),
    ...sectionOf(stage, interval, tasks, one ?? 'Tasks', search),
    ...trafficOf(stage, interval, tracks),
  ];
}
