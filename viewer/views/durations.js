// How long each call of a region took: one histogram of all, and one for each thread below it.
import { Reader } from '../data/packet.js';
import { columnChart } from '../ui/columns.js';
import { button, card, el, fill, searchBox, tiles } from '../ui/dom.js';
import { Heatmap } from '../ui/heatmap.js';
import { intervalAddress } from '../ui/links.js';
import { count, percent, seconds, shortName } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {{track: number, begin: number, time: number}} Call */
/** @typedef {{counts: number[], longest: Call}} Band counts by bin, with holes */
/** @typedef {{title: string, name: string, time: number, bands: Map<number, Band>}} Region */

const STEPS = 4; // bins between one power of two and the next; see src/output/view/durations.h
const LEFT = 130;
const LEAST_BINS = 16;
const MOST_LISTED = 300;

/**
 * A runtime's call has a region for each site, and those are joined here.
 * @param {Recording} recording
 */
function readRegions(recording) {
  /** @type {Map<string, Region>} */
  const regions = new Map();
  const reader = new Reader(recording.body, recording.head.durations.bytes);
  const time = () => reader.number() * recording.tickS;
  while (reader.more) {
    const { title, name } = recording.regionLabel(reader.number());
    const region = regions.get(title) ?? { title, name, time: 0, bands: new Map() };
    regions.set(title, region);
    const number = reader.number();
    region.time += time();
    const longest = { track: reader.number(), begin: time(), time: time() };
    const band = region.bands.get(number) ?? { counts: [], longest };
    region.bands.set(number, band);
    if (longest.time > band.longest.time) band.longest = longest;
    for (let bin = reader.number(), left = reader.number(); left > 0; bin++, left--)
      band.counts[bin] = (band.counts[bin] ?? 0) + reader.number();
  }
  return [...regions.values()].sort((a, b) => b.time - a.time);
}

/**
 * @param {Recording} recording
 * @param {number} band
 */
function bandTitle(recording, band) {
  const size = recording.head.durations.bandSize;
  const tracks = recording.tracks.filter(({ place }) => Math.floor(place / size) === band);
  return tracks.length > 1 ? `${tracks[0].title} + ${tracks.length - 1}` : (tracks[0]?.title ?? '');
}

/**
 * @param {Recording} recording
 * @param {Region} region
 */
function present(recording, region) {
  const bands = [...region.bands].sort((a, b) => a[0] - b[0]);
  /** @type {number[]} */
  const all = [];
  for (const [, band] of bands)
    band.counts.forEach((calls, bin) => (all[bin] = (all[bin] ?? 0) + calls));
  const used = all.findIndex((calls) => calls > 0);
  const spare = Math.max(1, Math.ceil((LEAST_BINS - all.length + used) / 2));
  const first = Math.max(0, used - spare);
  const counts = Array.from({ length: all.length + spare - first }, (_, i) => all[first + i] ?? 0);
  const calls = counts.reduce((a, b) => a + b);
  /** @param {number} column */
  const edge = (column) =>
    2 ** Math.floor((first + column) / STEPS) *
    (1 + ((first + column) % STEPS) / STEPS) *
    recording.tickS;
  /** @param {number} column */
  const range = (column) => `${seconds(edge(column))} to ${seconds(edge(column + 1))}`;
  /** @param {number} share */
  const quantile = (share) => {
    let below = 0;
    const column = counts.findIndex((more) => (below += more) >= calls * share);
    return `~${seconds(Math.min(longest.time, (edge(column) + edge(column + 1)) / 2))}`;
  };
  /** @param {Call} call */
  const addressOf = (call) => intervalAddress(call.begin, call.begin + call.time, call.track);
  const longest = bands.map(([, band]) => band.longest).reduce((a, b) => (b.time > a.time ? b : a));

  const chart = columnChart({
    name: 'Calls by their duration',
    columns: counts.map((amount) => [['running', amount]]),
    word: count,
    describe: (column) => ({
      title: range(column),
      facts: [
        ['calls', count(counts[column])],
        ['share', percent(counts[column] / calls)],
      ],
    }),
    left: LEFT,
    height: 130,
  });
  const map = new Heatmap({
    name: 'Calls by their duration, for each thread',
    rows: bands.length,
    columns: counts.length,
    cells: bands.flatMap(([, band], row) =>
      band.counts.flatMap((amount, bin) => [
        /** @type {[number, number, number]} */ ([row, bin - first, amount]),
      ]),
    ),
    rowTitle: (row) => bandTitle(recording, bands[row][0]),
    columnTitle: (column) => seconds(edge(column)),
    titlesAtEdges: true,
    word: count,
    describe: (row, column) => ({
      title: bandTitle(recording, bands[row][0]),
      about: 'Click to see its longest call.',
      facts: [
        [range(column), count(bands[row][1].counts[first + column] ?? 0)],
        ['longest', seconds(bands[row][1].longest.time)],
      ],
    }),
    pick: (row) => (location.hash = addressOf(bands[row][1].longest)),
    left: LEFT,
    height: Math.min(26 * bands.length, 360),
  });
  const isPartial = recording
    .rows('functions')
    .some((row) => row.name === region.name && (row.time_coverage < 1 || !row.calls_exact));
  return [
    el('h2', {}, region.title),
    el('p', { class: 'about' }, 'Whole calls as they were measured, with their callees.'),
    isPartial &&
      el(
        'p',
        { class: 'caution' },
        'Only some of its calls were traced, and they need not be typical.',
      ),
    tiles([
      ['Traced calls', count(calls)],
      ['Mean', seconds(region.time / calls)],
      ['Median', quantile(0.5)],
      ['99th percentile', quantile(0.99)],
      ['Longest', seconds(longest.time), recording.trackOfId.get(longest.track)?.title],
    ]),
    chart,
    map.element,
    el('a', { class: 'action', href: addressOf(longest) }, 'Show the longest call in the timeline'),
  ];
}

/** @param {Recording} recording */
function build(recording) {
  const regions = readRegions(recording);
  const list = el('div', { class: 'list' });
  const body = el('section', { class: 'card' });
  /** @type {Map<Region, HTMLElement>} */
  const items = new Map();
  /** @param {Region} chosen */
  const choose = (chosen) => {
    for (const [region, item] of items)
      item.setAttribute('aria-pressed', String(region === chosen));
    fill(body, present(recording, chosen));
  };
  for (const region of regions) {
    const item = button('', () => choose(region), { title: region.title });
    items.set(
      region,
      fill(
        item,
        el('span', {}, shortName(region.title, 30)),
        el('small', {}, seconds(region.time)),
      ),
    );
  }
  /** @param {string} text */
  const filter = (text) => {
    const found = regions.filter((region) => region.title.toLowerCase().includes(text));
    fill(
      list,
      found.slice(0, MOST_LISTED).map((region) => items.get(region)),
    );
  };
  filter('');
  // A region that each thread enters once, such as main, has no distribution to look at.
  const isRepeated = (/** @type {Region} */ region) =>
    [...region.bands.values()].some(
      (band) => band.counts.reduce((a, b) => a + b) >= 10 * recording.head.durations.bandSize,
    );
  const repeated = regions.filter(isRepeated);
  const busiest = recording
    .rows('functions')
    .filter((row) => row.state === 'running')
    .slice(0, 10)
    .map((row) => repeated.find((region) => region.title === row.name))
    .find(Boolean);
  choose(busiest ?? repeated[0] ?? regions[0]);
  const about = recording.head.durations.lacksRegions ? 'Some small ones are left out.' : '';
  const side = card(
    'Regions',
    about,
    el('div', { class: 'toolbar' }, searchBox('Filter by name', filter)),
    list,
  );
  return { element: el('div', { class: 'page split' }, side, body) };
}

/** @type {import('../main.js').View} */
export const durations = {
  id: 'durations',
  title: 'Durations',
  applies: (recording) => recording.head.durations.bytes[1] > 0,
  build,
};
