// What is at a point of the timeline, in words.
import { ACCESS, MESSAGE, WAKE } from '../data/scene.js';
import { OFF, STATES, UNSURE } from '../data/states.js';
import { PALETTE } from '../ui/theme.js';
import { bytes, count, moment, percent, phrase, real, roughly, seconds } from '../ui/words.js';
import { doubtSeries, matters, untracedSeries } from './layout.js';

/** @typedef {import('../data/recording.js').Track} Track */
/** @typedef {import('../ui/tooltip.js').Tip} Tip */
/** @typedef {import('./layout.js').Row} Row */
/** @typedef {import('./source.js').Interval} Interval */
/** @typedef {import('./stage.js').Stage} Stage */

const MOST_FACTS = 6;

/** @type {Record<string, (value: number) => string>} */
const CAUTIONS = {
  summed: (share) =>
    `About ${percent(Math.min(1, share))} of the time around here was in calls into runtimes that were only added up. It shows as the caller's.`,
  unhooked: () => 'Some hooks were out around here, so waits or switches may be missing.',
  untraced: (rate) =>
    `About ${real(rate)} calls a second around here were counted, but not traced.`,
  unprobed: () => 'Some functions had no probe around here, so their calls are missing.',
};

/**
 * @param {import('../data/scene.js').Series[]} all
 * @param {Interval} interval
 */
export function cautionsOf(all, { begin, end }) {
  return all.flatMap((series) => {
    const mean = series.mean(begin, end);
    return matters(series, mean) ? CAUTIONS[series.kind](mean) : [];
  });
}

/** @param {number} label of a line of states */
export function stateOf(label) {
  return STATES[label % UNSURE] ?? { key: 'other', name: '(others)' };
}

/**
 * The span under a time, or the interval of that pixel if it holds several.
 * @param {Stage} stage
 * @param {Row} row
 * @param {number} time
 * @returns {(Interval & {index?: number})?}
 */
export function spanAt(stage, row, time) {
  const { spans } = stage.lineOf(row);
  if (!spans) return null;
  const pixel = { begin: time - stage.pixelSeconds, end: time + stage.pixelSeconds };
  const [first, under] = [spans.find(pixel.begin), spans.find(time)];
  /** @param {number} index */
  const whole = (index) => ({ begin: spans.begin[index], end: spans.end[index], index });
  if (spans.begin[under] <= time && spans.end[under] - spans.begin[under] >= stage.pixelSeconds)
    return whole(under);
  if (!(spans.begin[first] <= pixel.end)) return null;
  return spans.begin[first + 1] <= pixel.end ? pixel : whole(first);
}

/**
 * A server's scene cuts long calls at its edges, but the overview has them whole.
 * @param {Stage} stage
 * @param {Row} row
 * @param {import('../data/spans.js').Spans} spans
 * @param {number} index
 */
function uncut(stage, row, spans, index) {
  const all = stage.lineOf(row, stage.source.overview).spans;
  const at = all?.find((spans.begin[index] + spans.end[index]) / 2) ?? 0;
  const isSame = all?.count[at] === 1 && all.labelOf(at) === spans.labelOf(index);
  const [line, i] = spans.cut[index] && isSame ? [all, at] : [spans, index];
  return { begin: line.begin[i], end: line.end[i], isCut: line.cut[i] > 0 };
}

/**
 * @param {Stage} stage
 * @param {Row} row
 * @param {Track} track
 * @param {Interval & {index?: number}} span
 * @returns {Tip?}
 */
export function describeSpan(stage, row, track, { begin, end, index }) {
  const { spans, isOfStates } = stage.lineOf(row);
  if (!spans) return null;
  const { recording } = stage;
  const series = (isOfStates ? doubtSeries : untracedSeries)(recording.scene, track);
  const cautions = row.kind === 'bar' ? cautionsOf(series, { begin, end }) : [];
  if (row.kind === 'samples') cautions.push('Timer samples: an estimate of what ran here.');
  /** @param {number} label */
  const nameOf = (label) => (isOfStates ? stateOf(label).name : recording.label(label).title);
  const tally = spans.addUp(begin, end);
  const labels = isOfStates ? [...tally.seconds.keys()] : [];
  if (labels.some((label) => label & UNSURE))
    cautions.push('Tasks may have been switched unseen here.');
  if (labels.includes(OFF)) cautions.push('Measuring was off, or the events were lost.');

  if (index === undefined || spans.count[index] > 1) {
    const noun = row.kind === 'calls' ? 'calls' : row.kind === 'samples' ? 'samples' : 'spans';
    const mark = tally.estimated ? '~' : '';
    return {
      title:
        index === undefined
          ? `Several ${noun}`
          : `${count(spans.count[index])} ${noun}, summarised`,
      about: `${track.title} · ${seconds(end - begin)} from ${moment(begin, stage.pixelSeconds)}`,
      facts: tally
        .sorted()
        .slice(0, MOST_FACTS)
        .map(([label, time]) => [
          nameOf(label),
          mark + percent(time / (end - begin)),
          isOfStates ? stateOf(label).key : PALETTE[stage.plainShade(label)],
        ]),
      cautions,
    };
  }
  const id = spans.labelOf(index);
  const label = isOfStates ? null : recording.label(id);
  const call = uncut(stage, row, spans, index);
  /** @type {NonNullable<Tip['facts']>} */
  const facts = [['began', moment(call.begin, stage.pixelSeconds)]];
  if (row.kind !== 'samples')
    facts.unshift(['lasted', (call.isCut ? '≥ ' : '') + seconds(call.end - call.begin)]);
  if (spans.detail[index])
    facts.push([label?.kind === 'task' ? 'task' : 'woken by', `#${spans.detail[index]}`]);
  if (label?.state) facts.push(['state', STATES[label.state].name]);
  const inside = isOfStates && stage.source.laneFor(stage, track)?.innermost.addUp(begin, end);
  const [top] = inside ? inside.sorted() : [];
  if (top) facts.push(['mostly in', recording.label(top[0]).title]);
  const about = [track.title, label?.place].filter(Boolean).join(' · ');
  return { title: isOfStates ? phrase(nameOf(id)) : nameOf(id), about, facts, cautions };
}

/**
 * @param {Stage} stage
 * @param {Row} row
 * @param {number} time
 * @returns {Tip?}
 */
export function describeRow(stage, row, time) {
  const { track, gauge } = row;
  const pixel = { begin: time, end: time + stage.pixelSeconds };
  if (gauge) {
    const value = stage.seriesOf(row, gauge).mean(pixel.begin, pixel.end);
    const title = `${gauge.title}: ${Number.isNaN(value) ? 'not measured' : roughly(gauge.word(value))}`;
    return { title, about: track?.title ?? 'all threads', cautions: [gauge.about] };
  }
  if (!track) return null;
  if (row.kind === 'untraced') {
    const cautions = cautionsOf(untracedSeries(stage.recording.scene, track), pixel);
    return cautions.length ? { title: 'Untraced calls', about: track.title, cautions } : null;
  }
  const span = spanAt(stage, row, time);
  return span && describeSpan(stage, row, track, span);
}

/**
 * @param {Stage} stage
 * @param {import('../data/scene.js').Arrow} arrow
 * @returns {Tip}
 */
export function describeArrow({ recording }, arrow) {
  const { kind, variety, amount } = arrow;
  const [from, to] = [arrow.fromTrack, arrow.toTrack].map(
    (id) => recording.trackOfId.get(id)?.title,
  );
  const about = `${from} → ${to}`;
  if (kind !== MESSAGE && kind !== ACCESS) {
    const title = kind === WAKE ? 'Wake-up' : phrase(recording.head.waitKinds[variety >> 1]);
    const mark = kind !== WAKE && variety % 2 ? '~' : '';
    return { title, about, facts: [['ended a wait of', mark + seconds(amount)]] };
  }
  const title = kind === MESSAGE ? 'Message' : (['Put', 'Get'][variety] ?? 'Atomic');
  const time = kind === MESSAGE ? 'from send to receipt' : 'in the call';
  return {
    title,
    about,
    facts: [
      ['size', bytes(amount)],
      [time, seconds(arrow.to - arrow.from)],
    ],
  };
}
