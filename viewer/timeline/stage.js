// What the timeline shows now. Its parts read this, and call changed() when they have changed it.
import { RUNNING } from '../data/states.js';
import { DIMMED, MATCH, OTHER, shadeOf } from '../ui/theme.js';
import { gaugesOfRun } from './gauges.js';
import { Layout } from './layout.js';
import { Source } from './source.js';

/** @typedef {import('../data/recording.js').Track} Track */
/** @typedef {import('./source.js').Interval} Interval */

/** The room for the rows' titles. */
export const GUTTER = 200;
export const RIGHT_MARGIN = 12;
const LEAST_TICKS = 50;
const FEW_GAUGES = 4;
const FULL_ROW_SHARE = 0.02;

export class Stage {
  /**
   * @param {import('../data/recording.js').Recording} recording
   * @param {() => void} changed
   */
  constructor(recording, changed) {
    this.recording = recording;
    this.changed = changed;
    this.source = new Source(recording, changed);
    this.gauges = gaugesOfRun(recording);
    this.tracks = recording.tracks.filter((track) => !track.helper);
    this.begin = recording.scene.begin;
    this.end = recording.scene.end;
    this.width = 1; // of the plot, in pixels
    this.room = 1; // and its height
    this.scroll = 0;
    /** @type {'fit' | 'states' | 'calls'} */
    this.mode = 'states';
    /** @type {Set<Track>} those that are not as the mode has them */
    this.toggled = new Set();
    /** @type {'state' | 'function'} */
    this.colouring = 'state';
    /** @type {Map<Track, number>} see depthOf() */
    this.depths = new Map();
    /** @type {'rank' | 'most' | 'least'} by the time that they run */
    this.order = 'rank';
    this.showsHelpers = false;
    this.showsCounters = this.gauges.length <= FEW_GAUGES;
    this.showsArrows = true;
    this.showsPath = true;
    /** @type {(Interval & {track?: Track})?} of one track, or of all */
    this.selection = null;
    /** @type {import('./layout.js').Row | undefined} where the keyboard is */
    this.cursor = undefined;
    this.search = '';
    /** @type {Map<number, number>} */
    this.shades = new Map();
    this.layout = new Layout(this, 0);
  }

  get pixelSeconds() {
    return (this.end - this.begin) / this.width;
  }

  /** @param {number} time */
  xOf(time) {
    return (time - this.begin) / this.pixelSeconds;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.begin + Math.max(0, Math.min(this.width, x)) * this.pixelSeconds;
  }

  /**
   * @param {number} begin
   * @param {number} end
   */
  setRange(begin, end) {
    const { scene, tickS } = this.recording;
    const length = Math.min(Math.max(end - begin, LEAST_TICKS * tickS), scene.end - scene.begin);
    this.begin = Math.max(scene.begin, Math.min((begin + end - length) / 2, scene.end - length));
    this.end = Math.min(scene.end, this.begin + length);
    this.changed();
  }

  /**
   * @param {number} factor above 1 to come closer
   * @param {number} anchor the time that stays where it is
   */
  zoom(factor, anchor = (this.begin + this.end) / 2) {
    const most = (this.end - this.begin) / (LEAST_TICKS * this.recording.tickS);
    const scale = 1 / Math.min(factor, most);
    this.setRange(anchor - (anchor - this.begin) * scale, anchor + (this.end - anchor) * scale);
  }

  /** @param {number} time */
  pan(time) {
    this.setRange(this.begin + time, this.end + time);
  }

  /**
   * @param {Interval} interval
   * @param {number} margin on each side, as a share of its length
   */
  frame({ begin, end }, margin = 0.1) {
    this.setRange(begin - (end - begin) * margin, end + (end - begin) * margin);
  }

  /** @param {Stage['selection']} selection */
  select(selection) {
    this.selection = selection;
    this.changed();
  }

  /** @param {Track} track */
  isExpanded(track) {
    return this.mode !== 'fit' && (this.mode === 'calls') !== this.toggled.has(track);
  }

  /**
   * How many of the track's rows of calls get their full height.
   * @param {Track} track
   */
  depthOf(track) {
    if (!this.depths.has(track)) this.depths.set(track, this.depthIn(this.recording.scene, track));
    return this.depths.get(track) ?? 0;
  }

  /**
   * Down to the last row that has calls for a good part of the interval.
   * @param {Interval} interval
   * @param {Track} track
   */
  depthIn(interval, track) {
    const { begin, end } = interval;
    const lane = this.source.laneFor(interval, track);
    let depth = 0;
    while (lane && lane.covered(depth, begin, end) > (end - begin) * FULL_ROW_SHARE) depth++;
    return depth;
  }

  /** Rows grow as the view comes upon their calls, and shrink only at the whole run, to keep still. */
  fitDepths() {
    const { scene } = this.recording;
    const isWhole = this.begin <= scene.begin && this.end >= scene.end;
    let hasChanged = false;
    for (const track of this.visibleTracks().filter((one) => this.isExpanded(one))) {
      const depth = Math.max(this.depthIn(this, track), isWhole ? 0 : this.depthOf(track));
      hasChanged ||= depth !== this.depthOf(track);
      this.depths.set(track, depth);
    }
    if (hasChanged) this.arrange();
  }

  /** Puts the tracks that are to be shown in their order. */
  chooseTracks() {
    const { scene, tracks } = this.recording;
    const { begin, end } = this.selection ?? this;
    this.tracks = tracks.filter((track) => this.showsHelpers || !track.helper);
    if (this.order !== 'rank') {
      const sign = this.order === 'most' ? -1 : 1;
      /** @param {Track} track */
      const running = (track) =>
        scene.lanes.get(track.id)?.states.addUp(begin, end).seconds.get(RUNNING) ?? 0;
      const keyed = this.tracks.map((track) => ({
        track,
        key: sign * Math.round(running(track) / this.recording.tickS),
      }));
      this.tracks = keyed.sort((a, b) => a.key - b.key).map(({ track }) => track);
    }
    this.arrange();
  }

  /** Follows a change of the mode, the tracks or the room. */
  arrange() {
    const { cursor } = this;
    this.layout = new Layout(this, this.room);
    const same = this.layout.rows.find(
      (row) =>
        row.track === cursor?.track && row.kind === cursor?.kind && row.depth === cursor.depth,
    );
    this.cursor = cursor?.track && (same ?? this.layout.bars.get(cursor.track.id));
    this.changed();
  }

  visibleRows() {
    return this.layout.visible(this.scroll, this.room);
  }

  visibleTracks() {
    return [...new Set(this.visibleRows().flatMap((row) => row.track ?? []))];
  }

  /**
   * The spans of a row, and whether their labels are states.
   * @param {import('./layout.js').Row} row
   * @param {Interval} interval
   */
  lineOf(row, interval = this) {
    const lane = row.track && this.source.laneFor(interval, row.track);
    const isOfStates = row.kind === 'bar' && this.colouring === 'state';
    const bar = row.kind === 'bar' && (isOfStates ? lane?.states : lane?.innermost);
    const spans =
      row.kind === 'calls' ? lane?.calls(row.depth) : row.kind === 'samples' ? lane?.samples : bar;
    return { spans: spans || null, isOfStates };
  }

  /**
   * A track's counters and values are finer in a server's scene.
   * @param {import('./layout.js').Row} row
   * @param {import('./gauges.js').Gauge} gauge
   */
  seriesOf({ track }, { series }) {
    if (!track || series.kind === 'cost') return series;
    return this.source.sceneFor(this, [track]).seriesOf(track.id, series.kind, series.id) ?? series;
  }

  /** @param {string} text in lower case */
  setSearch(text) {
    this.search = text;
    this.shades.clear();
    this.changed();
  }

  /** @param {number} id of a label */
  plainShade(id) {
    const { name, state, kind } = this.recording.label(id);
    return kind === 'none' ? OTHER : shadeOf(name, state);
  }

  /** @param {number} id of a label */
  shade(id) {
    let shade = this.shades.get(id);
    if (shade === undefined) {
      const matches = this.recording.label(id).title.toLowerCase().includes(this.search);
      shade = !this.search ? this.plainShade(id) : matches ? MATCH : DIMMED;
      this.shades.set(id, shade);
    }
    return shade;
  }
}
