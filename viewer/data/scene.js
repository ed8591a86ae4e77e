// The timeline of some tracks over some time. Lines are decoded when they are first needed.
import { Reader } from './packet.js';
import { readSpans } from './spans.js';

/** @typedef {import('./packet.js').Slice} Slice */
/** @typedef {import('./spans.js').Spans} Spans */
/**
 * @typedef {object} Arrow
 * @property {number} from the time
 * @property {number} to
 * @property {number} fromTrack
 * @property {number} toTrack
 * @property {number} kind
 * @property {number} variety
 * @property {number} amount bytes, or the seconds that were waited
 * @property {number} weight the longest are drawn first
 */

/** The kinds of arrow, in the order of src/output/view/links.h. */
export const MESSAGE = 0;
export const ACCESS = 1;
export const WAKE = 2;
export const WAIT = 3;

const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** A figure in equal bins of time; NaN where it was not measured. */
export class Series {
  /**
   * @param {string} kind
   * @param {number} id
   * @param {{begin: number, end: number}} range
   * @param {Float32Array} bins
   */
  constructor(kind, id, { begin, end }, bins) {
    this.kind = kind;
    this.id = id;
    this.begin = begin;
    this.step = (end - begin) / bins.length;
    this.bins = bins;
  }

  /**
   * The first bin that overlaps the interval, and the one after the last.
   * @param {number} begin
   * @param {number} end
   */
  over(begin, end) {
    const first = Math.max(0, Math.floor((begin - this.begin) / this.step));
    const next = Math.max(first + 1, Math.ceil((end - this.begin) / this.step));
    return [first, Math.min(next, this.bins.length)];
  }

  /**
   * @param {number} begin
   * @param {number} end
   */
  mean(begin, end) {
    const [first, next] = this.over(begin, end);
    return this.meanOfBins(first, next);
  }

  /**
   * @param {number} first
   * @param {number} next
   */
  meanOfBins(first, next) {
    let sum = 0;
    let count = 0;
    for (let i = first; i < next; i++) {
      if (Number.isNaN(this.bins[i])) continue;
      sum += this.bins[i];
      count++;
    }
    return sum / count;
  }
}

export class Lane {
  /**
   * @param {Scene} scene
   * @param {{depth: number, states: Slice, innermost: Slice, samples: Slice?, calls: Slice[]}} head
   */
  constructor(scene, head) {
    this.scene = scene;
    this.head = head;
    this.depth = head.depth;
    this.lines = head.calls.length;
  }

  get states() {
    return this.scene.spans(this.head.states);
  }

  get innermost() {
    return this.scene.spans(this.head.innermost);
  }

  get samples() {
    return this.head.samples && this.scene.spans(this.head.samples);
  }

  /**
   * About how much of the interval has calls at this depth.
   * @param {number} depth
   * @param {number} begin
   * @param {number} end
   */
  covered(depth, begin, end) {
    const { scene } = this;
    if (begin > scene.begin || end < scene.end) return this.calls(depth)?.covered(begin, end) ?? 0;
    return (this.head.calls[depth]?.[2] ?? 0) * scene.tickS;
  }

  /** @param {number} depth */
  calls(depth) {
    return depth < this.lines ? this.scene.spans(this.head.calls[depth]) : null;
  }
}

export class Scene {
  /**
   * @param {any} head
   * @param {Uint8Array} body
   * @param {number} tickS
   */
  constructor(head, body, tickS) {
    this.head = head;
    this.body = body;
    this.tickS = tickS;
    this.begin = head.begin * tickS;
    this.end = head.end * tickS;
    /** @type {boolean} nothing in it is summarised or left out */
    this.whole = head.whole;
    /** @type {Map<Slice, Spans>} */
    this.decoded = new Map();
    /** @type {Map<number, Lane>} by track */
    this.lanes = new Map();
    for (const lane of head.lanes) this.lanes.set(lane.track, new Lane(this, lane));
    /** @type {Map<number, Series[]>} by track */
    this.series = new Map();
    for (const series of head.series) this.addSeries(series);
    /** @type {number} with those that were not kept */
    this.arrowCount = head.arrows.seen;
    this.arrows = this.readArrows();
  }

  /** @param {Slice} slice */
  spans(slice) {
    let spans = this.decoded.get(slice);
    if (!spans) this.decoded.set(slice, (spans = readSpans(this.body, slice, this.tickS)));
    return spans;
  }

  /** The critical path. Its labels are tracks. */
  get path() {
    return this.spans(this.head.path);
  }

  /** @param {{kind: string, track: number, id: number, bins: Slice}} head */
  addSeries({ kind, track, id, bins: [offset, size] }) {
    const bytes = new DataView(this.body.buffer, this.body.byteOffset + offset, size);
    const scale = kind === 'untraced' || kind === 'counter' ? 1 / this.tickS : 1;
    const bins = new Float32Array(size / 4);
    for (let i = 0; i < bins.length; i++) bins[i] = bytes.getFloat32(4 * i, true) * scale;
    if (!this.series.has(track)) this.series.set(track, []);
    this.series.get(track)?.push(new Series(kind, id, this, bins));
  }

  /**
   * @param {number} track
   * @param {string} kind
   * @param {number} id
   */
  seriesOf(track, kind, id = 0) {
    return this.series.get(track)?.find((series) => series.kind === kind && series.id === id);
  }

  /** The longest first, and equal ones in no order of time, so that any few are spread out. */
  readArrows() {
    /** @type {Arrow[]} */
    const arrows = [];
    const reader = new Reader(this.body, this.head.arrows.bytes);
    for (let time = 0; reader.more;) {
      time += reader.signed();
      const from = time * this.tickS;
      const to = (time + reader.signed()) * this.tickS;
      const stored = reader.number();
      const fromTrack = reader.number();
      const toTrack = reader.number();
      const kind = reader.number();
      const variety = reader.number();
      const amount = kind >= WAKE ? stored * this.tickS : stored;
      const scatter = ((arrows.length * GOLDEN_RATIO) % 1) * this.tickS;
      const weight = (kind >= WAKE ? amount : Math.abs(to - from)) + scatter;
      arrows.push({ from, to, fromTrack, toTrack, kind, variety, amount, weight });
    }
    return arrows.sort((a, b) => b.weight - a.weight);
  }
}
