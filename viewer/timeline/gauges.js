// Figures over time: Weft's cost, counters, the heap and annotated values, of one track or of all.
import { Series } from '../data/scene.js';
import { bytes, percent, real } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/**
 * @typedef {object} Gauge
 * @property {string} title
 * @property {Series} series
 * @property {(value: number) => string} word
 * @property {string} shade
 * @property {string} about
 * @property {number} [limit] drawn as a line
 */

const MOST_VALUES = 6;

/**
 * @param {Recording} recording
 * @param {Series} series
 * @returns {Gauge[]} none, or one
 */
function gaugeOf(recording, series) {
  const counter = recording.rows('counters')[series.id - 1];
  if (series.kind === 'cost') {
    const about = 'An estimate of the share of this time that Weft took.';
    return [
      {
        title: "Weft's cost",
        series,
        word: percent,
        shade: 'tool',
        about,
        limit: recording.report.cost?.budget,
      },
    ];
  }
  if (series.kind === 'counter' && counter) {
    /** @param {number} rate */
    const word = (rate) => (counter.unit === 's' ? percent(rate / 1e9) : `${real(rate)}/s`);
    const about = 'The mean between readings.';
    return [{ title: counter.name, series, word, shade: 'io', about }];
  }
  if (series.kind === 'heap') {
    const about = 'Of a whole process: the mean over its allocations and frees around here.';
    return [{ title: 'heap', series, word: bytes, shade: 'overhead', about }];
  }
  if (series.kind !== 'value') return [];
  const title = recording.scene.head.valueNames[series.id];
  return [{ title, series, word: real, shade: 'running', about: 'The mean of nearby values.' }];
}

/**
 * @param {Recording} recording
 * @param {number} track
 */
export function gaugesOfTrack(recording, track) {
  const all = recording.scene.series.get(track) ?? [];
  return all.flatMap((series) => gaugeOf(recording, series));
}

/**
 * @param {Recording} recording
 * @returns {Gauge[]}
 */
function costOfRun(recording) {
  const rows = recording.rows('cost_over_time');
  if (!rows.some((row) => row.observed)) return [];
  const range = { begin: rows[0].begin_s, end: rows[0].end_s * rows.length };
  const series = new Series(
    'cost',
    0,
    range,
    Float32Array.from(rows, (row) => row.observed),
  );
  const limit = recording.report.cost?.budget;
  const about = `An estimate of the slowdown.${limit ? ` The budget was ${percent(limit)}.` : ''}`;
  return [{ title: "Weft's cost", series, word: percent, shade: 'tool', about, limit }];
}

/**
 * Counters are added up over the tracks, and the others averaged.
 * @param {Recording} recording
 */
export function gaugesOfRun(recording) {
  /** @type {Map<string, Series[]>} */
  const groups = new Map();
  for (const series of [...recording.scene.series.values()].flat()) {
    const key = `${series.kind} ${series.id}`;
    if (!['counter', 'value', 'heap'].includes(series.kind)) continue;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(series);
  }
  const joined = [...groups.values()].map((group) => {
    const [{ kind, id, bins }] = group;
    const sums = bins.map((_, bin) => {
      const known = group.map((one) => one.bins[bin]).filter((value) => !Number.isNaN(value));
      const sum = known.reduce((a, b) => a + b, known.length ? 0 : NaN);
      return kind === 'counter' ? sum : sum / known.length;
    });
    return new Series(kind, id, recording.scene, sums);
  });
  const shown = [
    ...joined.filter(({ kind }) => kind !== 'value'),
    ...joined.filter(({ kind }) => kind === 'value').slice(0, MOST_VALUES),
  ];
  return [...costOfRun(recording), ...shown.flatMap((series) => gaugeOf(recording, series))];
}
