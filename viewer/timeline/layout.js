// The rows of the timeline, from the top.
import { gaugesOfTrack } from './gauges.js';

/** @typedef {import('../data/recording.js').Track} Track */
/**
 * @typedef {object} Row
 * @property {'bar' | 'calls' | 'samples' | 'untraced' | 'gauge'} kind
 * @property {number} top
 * @property {number} height
 * @property {Track} [track] a gauge of the whole run has none
 * @property {number} depth of a row of calls
 * @property {number} index of a bar among the bars
 * @property {import('./gauges.js').Gauge} [gauge]
 */

const PITCH = 24;
const WIDEST_PITCH = 40;
const LINE = 17;
const THIN_LINE = 4;
const GAUGE = 30;
const MARGIN = 6;
const MOST_DEPTH = 64;

export class Layout {
  /**
   * @param {import('./stage.js').Stage} stage
   * @param {number} room the height that is visible
   */
  constructor(stage, room) {
    this.recording = stage.recording;
    /** @type {Row[]} */
    this.rows = [];
    /** @type {Map<number, Row>} by track */
    this.bars = new Map();
    this.height = MARGIN;
    /** @param {import('./gauges.js').Gauge} gauge */
    this.shows = ({ series }) => stage.showsCounters || series.kind === 'cost';
    for (const gauge of stage.gauges.filter(this.shows))
      this.push('gauge', GAUGE, MARGIN, { gauge });
    const fitting = Math.max(1, room - this.height - MARGIN) / stage.tracks.length;
    /** From the top of one bar to that of the next. */
    this.pitch = Math.min(
      stage.mode === 'fit' ? fitting : Math.max(PITCH, Math.floor(fitting)),
      stage.mode === 'calls' ? PITCH : WIDEST_PITCH,
    );
    const gap = this.pitch >= PITCH ? 4 : this.pitch >= 6 ? 1 : 0;
    stage.tracks.forEach((track, index) => {
      this.push('bar', this.pitch - gap, gap, { track, index });
      this.bars.set(track.id, this.rows[this.rows.length - 1]);
      if (stage.isExpanded(track)) this.expand(track, stage.depthOf(track));
    });
  }

  /**
   * @param {Row['kind']} kind
   * @param {number} height
   * @param {number} gap
   * @param {Partial<Row>} more
   */
  push(kind, height, gap, more) {
    this.rows.push({ kind, top: this.height, height, depth: 0, index: 0, ...more });
    this.height += height + gap;
  }

  /**
   * @param {Track} track
   * @param {number} fullDepth rows of calls below it are thin
   */
  expand(track, fullDepth) {
    const { scene, served } = this.recording;
    const lane = scene.lanes.get(track.id);
    if (!lane) return;
    const lines = served ? Math.min(lane.depth, MOST_DEPTH) : lane.lines;
    for (let depth = 0; depth < lines; depth++)
      this.push('calls', depth < fullDepth ? LINE - 1 : THIN_LINE - 1, 1, { track, depth });
    this.height += 3;
    if (lane.head.samples) this.push('samples', LINE - 1, 3, { track });
    if (untracedSeries(scene, track).length) this.push('untraced', 12, 3, { track });
    for (const gauge of gaugesOfTrack(this.recording, track.id).filter(this.shows))
      if (gauge.series.kind !== 'cost' || this.recording.tracks.length > 1)
        this.push('gauge', GAUGE - 8, 4, { track, gauge });
    this.height += 2 * MARGIN;
  }

  /**
   * The first row that reaches below `y`.
   * @param {number} y
   */
  find(y) {
    let low = 0;
    for (let high = this.rows.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (this.rows[middle].top + this.rows[middle].height <= y) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** @param {number} y */
  rowAt(y) {
    const row = this.rows[this.find(y)];
    return row && row.top <= y + 1 ? row : undefined;
  }

  /**
   * @param {number} top
   * @param {number} height
   */
  visible(top, height) {
    return this.rows.slice(this.find(top), this.find(top + height) + 1);
  }
}

/**
 * Those that say when the track made calls that have no events.
 * @param {import('../data/scene.js').Scene} scene
 * @param {Track} track
 */
export function untracedSeries(scene, track) {
  const isThread = track.number !== undefined;
  return [
    scene.seriesOf(track.id, 'untraced'),
    isThread ? scene.seriesOf(0, 'unprobed', track.process) : undefined,
    ...doubtSeries(scene, track),
  ].filter((series) => series !== undefined);
}

/**
 * Those that say when its state may be wrong, since calls into runtimes had no events.
 * @param {import('../data/scene.js').Scene} scene
 * @param {Track} track
 */
export function doubtSeries(scene, track) {
  const kinds = [scene.seriesOf(track.id, 'summed'), scene.seriesOf(track.id, 'unhooked')];
  return kinds.filter((series) => series !== undefined);
}

/**
 * Whether so much of a series is worth a mark. Polls and brief waits add a little everywhere.
 * @param {import('../data/scene.js').Series} series
 * @param {number} value
 */
export function matters(series, value) {
  return value > (series.kind === 'summed' ? 0.01 : 0);
}
