// One line of the timeline (src/output/view/line.h), and its coarser levels for drawing.
import { Reader } from './packet.js';

const IS_SUMMARY = 1;
const HAS_DETAIL = 2;
const IS_CUT = 4;
const HEAD_SCALE = 8;
const FEW_SPANS = 2000; // so many are drawn as they are

/** The label of the time that a summary has no room to name. */
export const REST = 0xffffffff;

/** The time of each label in an interval. */
export class Tally {
  constructor() {
    /** @type {Map<number, number>} */
    this.seconds = new Map();
    /** Whether the interval cut a summary, whose time was then shared out. */
    this.estimated = false;
  }

  /** The largest first. */
  sorted() {
    return [...this.seconds].sort((a, b) => b[1] - a[1]);
  }

  total() {
    return [...this.seconds.values()].reduce((sum, seconds) => sum + seconds, 0);
  }
}

/** Spans in order of time. Span i has the parts from `firstPart[i]` up to `firstPart[i + 1]`. */
export class Spans {
  /**
   * @param {number} length
   * @param {number} parts
   */
  constructor(length, parts) {
    this.length = length;
    // One buffer, since making them is most of the work for a short line.
    const wide = 8 * (3 * length + parts);
    const buffer = new ArrayBuffer(wide + 4 * (3 * length + 1 + parts));
    this.begin = new Float64Array(buffer, 0, length);
    this.end = new Float64Array(buffer, 8 * length, length);
    this.count = new Float64Array(buffer, 16 * length, length); // above 1 for a summary
    this.seconds = new Float64Array(buffer, 24 * length, parts);
    this.detail = new Uint32Array(buffer, wide, length);
    this.cut = new Uint32Array(buffer, wide + 4 * length, length);
    this.firstPart = new Uint32Array(buffer, wide + 8 * length, length + 1);
    this.label = new Uint32Array(buffer, wide + 12 * length + 4, parts);
    /** @type {Map<number, Spans>} */
    this.levels = new Map();
  }

  /**
   * The first span that ends at `time` or later.
   * @param {number} time
   */
  find(time) {
    let low = 0;
    for (let high = this.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (this.end[middle] < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** @param {number} i */
  labelOf(i) {
    return this.label[this.firstPart[i]];
  }

  /**
   * @param {number} begin
   * @param {number} end
   * @param {Tally} tally
   */
  addUp(begin, end, tally = new Tally()) {
    const sums = tally.seconds;
    for (let i = this.find(begin); i < this.length && this.begin[i] < end; i++) {
      const inside = Math.min(this.end[i], end) - Math.max(this.begin[i], begin);
      if (inside <= 0) continue;
      const share = inside / (this.end[i] - this.begin[i]);
      tally.estimated ||= share < 1 && this.count[i] > 1;
      for (let part = this.firstPart[i]; part < this.firstPart[i + 1]; part++) {
        const label = this.label[part];
        sums.set(label, (sums.get(label) ?? 0) + this.seconds[part] * share);
      }
    }
    return tally;
  }

  /**
   * About how much of the interval has spans.
   * @param {number} begin
   * @param {number} end
   */
  covered(begin, end) {
    return this.level((end - begin) / FEW_SPANS)
      .addUp(begin, end)
      .total();
  }

  /**
   * The same line with no more spans than it takes to draw it at this scale.
   * @param {number} pixelSeconds
   * @returns {Spans}
   */
  level(pixelSeconds) {
    if (this.length <= FEW_SPANS) return this;
    const power = Math.round(Math.log2(pixelSeconds));
    let level = this.levels.get(power);
    if (!level) {
      level = (this.levels.get(power - 1) ?? this).coarsen(2 ** power);
      this.levels.set(power, level);
    }
    return level;
  }

  /**
   * @param {number} grain
   * @returns {Spans}
   */
  coarsen(grain) {
    /** @type {number[]} */
    const starts = [];
    for (let i = 0; i < this.length;) {
      const limit = this.begin[i] + grain;
      starts.push(i++);
      while (i < this.length && this.end[i] <= limit) i++;
    }
    if (starts.length * 2 > this.length) return this;

    const coarse = new Spans(starts.length, 0);
    /** @type {number[]} */
    const labels = [];
    /** @type {number[]} */
    const seconds = [];
    starts.forEach((first, i) => {
      const next = starts[i + 1] ?? this.length;
      coarse.begin[i] = this.begin[first];
      coarse.end[i] = this.end[next - 1];
      coarse.cut[i] = this.cut[first];
      for (let j = first; j < next; j++) coarse.count[i] += this.count[j];
      for (let part = this.firstPart[first]; part < this.firstPart[next]; part++) {
        const known = labels.indexOf(this.label[part], coarse.firstPart[i]);
        if (known >= 0) {
          seconds[known] += this.seconds[part];
        } else {
          labels.push(this.label[part]);
          seconds.push(this.seconds[part]);
        }
      }
      coarse.firstPart[i + 1] = labels.length;
    });
    coarse.label = new Uint32Array(labels);
    coarse.seconds = new Float64Array(seconds);
    return coarse;
  }
}

/** @param {Reader} reader */
function measure(reader) {
  let length = 0;
  let parts = 0;
  for (; reader.more; length++) {
    reader.number();
    reader.number();
    const head = reader.number();
    const named = head & IS_SUMMARY ? Math.floor(head / HEAD_SCALE) : 0;
    parts += named + 1;
    for (let n = named ? 2 + 2 * named : head & HAS_DETAIL ? 1 : 0; n > 0; n--) reader.number();
  }
  return new Spans(length, parts);
}

/**
 * @param {Uint8Array} body
 * @param {import('./packet.js').Slice} slice
 * @param {number} tickS
 */
export function readSpans(body, slice, tickS) {
  const spans = measure(new Reader(body, slice));
  const reader = new Reader(body, slice);
  for (let i = 0, time = 0, part = 0; i < spans.length; i++) {
    time += reader.number();
    spans.begin[i] = time * tickS;
    const ticks = reader.number();
    time += ticks;
    spans.end[i] = time * tickS;
    const head = reader.number();
    if (head & IS_SUMMARY) {
      spans.count[i] = reader.number();
      const rest = reader.number();
      for (let n = Math.floor(head / HEAD_SCALE); n > 0; n--) {
        spans.label[part] = reader.number();
        spans.seconds[part++] = reader.number() * tickS;
      }
      if (rest) {
        spans.label[part] = REST;
        spans.seconds[part++] = rest * tickS;
      }
    } else {
      spans.count[i] = 1;
      spans.cut[i] = head & IS_CUT;
      spans.detail[i] = head & HAS_DETAIL ? reader.number() : 0;
      spans.label[part] = Math.floor(head / HEAD_SCALE);
      spans.seconds[part++] = ticks * tickS;
    }
    spans.firstPart[i + 1] = part;
  }
  return spans;
}
