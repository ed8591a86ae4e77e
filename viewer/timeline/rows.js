// Paints the rows: their bars into a raster, and then their texts.
import { OFF, UNKNOWN, UNSURE } from '../data/states.js';
import { DIMMED, MATCH, OTHER, PALETTE } from '../ui/theme.js';
import { roughly, roundUp, shortName } from '../ui/words.js';
import { doubtSeries, matters, untracedSeries } from './layout.js';
import { CROSS, DOTS, HATCH, rasterFor } from './raster.js';
import { GUTTER } from './stage.js';

/** @typedef {import('../data/spans.js').Spans} Spans */
/** @typedef {import('./layout.js').Row} Row */
/** @typedef {import('./raster.js').Raster} Raster */
/** @typedef {import('./stage.js').Stage} Stage */

const DOTTED_PIXELS = 8; // a summary this wide is visibly not what happened
const TITLED_PIXELS = 28;
const TITLE_HEIGHT = 13;
const LETTER_PIXELS = 6.5;
const DARK_SHADES = ['running', 'io', 'blocked', 'match'];

/**
 * @param {Raster} raster
 * @param {{begin: number, end: number}} range that the raster shows
 * @param {Spans} line
 * @param {{shadeOf?: (label: number) => number, parted?: boolean, dotted?: boolean}} style
 *   without `shadeOf` the labels are states; a shade below 0 is left out
 * @returns {number} the width of the widest summary
 */
export function addSpans(raster, { begin, end }, line, { shadeOf, parted, dotted }) {
  const scale = raster.width / (end - begin);
  const spans = line.level(1 / scale);
  let widest = 0;
  for (let i = spans.find(begin); i < spans.length && spans.begin[i] < end; i++) {
    let left = (spans.begin[i] - begin) * scale;
    let right = (spans.end[i] - begin) * scale;
    if (spans.count[i] > 1) {
      widest = Math.max(widest, right - left);
      if (dotted && right - left > DOTTED_PIXELS) raster.add(DOTS, left, right, 1);
    } else if (parted && right - left >= 4) {
      left = Math.round(left);
      right = Math.round(right) - 1;
    }
    const length = spans.end[i] - spans.begin[i];
    for (let part = spans.firstPart[i]; length && part < spans.firstPart[i + 1]; part++) {
      const label = spans.label[part];
      const share = spans.seconds[part] / length;
      const shade = shadeOf ? shadeOf(label) : label < 2 * UNSURE ? label % UNSURE : OTHER;
      if (shade >= 0) raster.add(shade, left, right, share);
      if (shade === OFF || shade === UNKNOWN) raster.add(CROSS, left, right, share);
      else if (!shadeOf && label & UNSURE) raster.add(HATCH, left, right, share);
    }
  }
  return widest;
}

/**
 * Adds a shade wherever a series matters.
 * @param {Raster} raster
 * @param {{begin: number, end: number}} range
 * @param {import('../data/scene.js').Series[]} all
 * @param {number} shade
 */
export function addMarks(raster, { begin, end }, all, shade) {
  if (!all.length) return;
  const [{ step, begin: origin }] = all;
  const [first, next] = all[0].over(begin, end);
  /** @param {number} bin */
  const xOf = (bin) => ((origin + bin * step - begin) * raster.width) / (end - begin);
  for (let bin = first; bin < next; bin++)
    if (all.some((series) => matters(series, series.bins[bin])))
      raster.add(shade, xOf(bin), xOf(bin + 1), 1);
}

export class RowPainter {
  /**
   * @param {Stage} stage
   * @param {import('../ui/surface.js').Surface} surface
   */
  constructor(stage, surface) {
    this.stage = stage;
    this.surface = surface;
    /** @type {Raster | undefined} */
    this.raster = undefined;
    this.isSummarised = false;
  }

  paint() {
    const { stage, surface } = this;
    const rows = stage.visibleRows();
    const raster = (this.raster = rasterFor(this.raster, stage.width, surface.height));
    /** @param {number} y */
    const pixel = (y) => Math.round(y - stage.scroll);
    let widest = 0;
    let count = 0;
    for (const row of rows) {
      if (row.kind === 'gauge') continue;
      widest = Math.max(widest, this.addRow(raster, row));
      count++;
      const height = pixel(row.top + row.height) - pixel(row.top);
      if (!height && row !== rows.at(-1)) continue; // it shares a pixel with the next
      raster.flush(pixel(row.top), Math.max(1, height), count);
      count = 0;
    }
    this.isSummarised = widest > DOTTED_PIXELS;
    raster.show(surface.pen, GUTTER);
    for (const row of rows) {
      if (row.gauge) this.paintGauge(row, row.gauge);
      else if (row.height >= TITLE_HEIGHT) this.paintNames(row);
    }
    this.paintTitles(rows);
  }

  /**
   * @param {Raster} raster
   * @param {Row} row
   */
  addRow(raster, row) {
    const { stage } = this;
    const { track, kind } = row;
    if (!track) return 0;
    const { overview } = stage.source;
    if (kind === 'untraced') {
      addMarks(raster, stage, untracedSeries(overview, track), OTHER);
      raster.add(HATCH, 0, raster.width, 1);
      return 0;
    }
    if (kind === 'bar' && stage.search) return this.addMatches(raster, track);
    const { spans, isOfStates } = stage.lineOf(row);
    if (!spans) return 0;
    if (kind === 'samples') raster.add(HATCH, 0, raster.width, 1);
    if (kind === 'bar')
      addMarks(raster, stage, (isOfStates ? doubtSeries : untracedSeries)(overview, track), HATCH);
    return addSpans(raster, stage, spans, {
      shadeOf: isOfStates ? undefined : (label) => stage.shade(label),
      parted: kind === 'calls',
      dotted: row.height >= TITLE_HEIGHT,
    });
  }

  /**
   * Lights up the time inside a match, at any depth.
   * @param {Raster} raster
   * @param {import('../data/recording.js').Track} track
   */
  addMatches(raster, track) {
    const { stage } = this;
    const lane = stage.source.laneFor(stage, track);
    if (!lane) return 0;
    addSpans(raster, stage, lane.states, { shadeOf: () => DIMMED });
    for (let depth = 0; depth < lane.lines; depth++) {
      const spans = lane.calls(depth);
      /** @param {number} label */
      const shadeOf = (label) => (stage.shade(label) === MATCH ? MATCH : -1);
      if (spans) addSpans(raster, stage, spans, { shadeOf });
    }
    return 0;
  }

  /** @param {Row} row */
  paintNames(row) {
    const { stage, surface } = this;
    const { spans: line, isOfStates } = stage.lineOf(row);
    if (!line || isOfStates || (row.kind === 'bar' && stage.search)) return;
    const spans = line.level(stage.pixelSeconds);
    const y = Math.round(row.top - stage.scroll) + row.height / 2 + 0.5;
    for (let i = spans.find(stage.begin); i < spans.length && spans.begin[i] < stage.end; i++) {
      const left = Math.max(0, stage.xOf(spans.begin[i]));
      const room = Math.min(stage.width, stage.xOf(spans.end[i])) - left - 8;
      if (room < TITLED_PIXELS - 8 || spans.count[i] > 1) continue;
      const { title, kind } = stage.recording.label(spans.labelOf(i));
      const shade = PALETTE[stage.shade(spans.labelOf(i))];
      const ink =
        shade === 'dimmed' ? 'soft' : DARK_SHADES.includes(shade) ? 'on-dark' : 'on-light';
      const name = kind === 'task' ? `${title} #${spans.detail[i]}` : title;
      surface.text(ink, shortName(name, room / LETTER_PIXELS), GUTTER + left + 4, y, { room });
    }
  }

  /**
   * @param {Row} row
   * @param {import('./gauges.js').Gauge} gauge
   */
  paintGauge(row, gauge) {
    const { stage, surface } = this;
    const series = stage.seriesOf(row, gauge);
    const [first, next] = series.over(stage.begin, stage.end);
    const values = series.bins.subarray(first, next).filter(Number.isFinite);
    const low = Math.min(0, ...values);
    const high = Math.max(gauge.limit ?? 0, ...values);
    const top = Math.round(row.top - stage.scroll);
    /** @param {number} value */
    const yOf = (value) => top + row.height * (1 - (value - low) / (high - low || 1));
    /** @param {number} bin */
    const xOf = (bin) =>
      Math.round(Math.max(0, Math.min(stage.width, stage.xOf(series.begin + bin * series.step))));
    surface.box('well', GUTTER, top, stage.width, row.height);
    for (let bin = first, from = first; bin < next; bin++) {
      const [x, wide] = [GUTTER + xOf(from), xOf(bin + 1) - xOf(from)];
      if (!wide) continue; // it shares a pixel with the next
      const value = series.meanOfBins(from, bin + 1);
      from = bin + 1;
      if (!Number.isFinite(value) || (!value && series.kind !== 'value')) continue;
      surface.box(gauge.shade, x, yOf(value), wide, yOf(0) - yOf(value), 0.4);
      surface.box(gauge.shade, x, Math.min(yOf(value), top + row.height - 1.5), wide, 1.5);
    }
    for (let x = 0; gauge.limit && x < stage.width - 4; x += 8)
      surface.box('soft', GUTTER + x, Math.round(yOf(gauge.limit)), 4, 1);
    const peak = values.length ? `peak ${roughly(gauge.word(Math.max(...values)))}` : '';
    const y = top + row.height / 2;
    const taken = surface.text('faint', peak, GUTTER - 8, y, { align: 'right' });
    const left = row.track ? 28 : 14;
    surface.text('soft', gauge.title, left, y, { room: GUTTER - left - taken - 14 });
  }

  /** @param {Row[]} rows */
  paintTitles(rows) {
    const { stage, surface } = this;
    const pitch = stage.layout.pitch;
    const stride = pitch > TITLE_HEIGHT ? 1 : roundUp((1.5 * TITLE_HEIGHT) / pitch);
    for (const row of rows) {
      const { track, kind } = row;
      const y = Math.round(row.top - stage.scroll + row.height / 2) + 0.5;
      if (row === stage.cursor) surface.box('accent', 2, y - 8, 3, 16);
      if (kind === 'samples') surface.text('soft', 'timer samples', 28, y);
      if (kind === 'untraced') surface.text('soft', 'untraced calls', 28, y);
      if (kind !== 'bar' || !track || row.index % stride) continue;
      if (row.height < TITLE_HEIGHT) {
        surface.text('soft', track.title, GUTTER - 10, y, { room: GUTTER - 20, align: 'right' });
        surface.box('soft', GUTTER - 6, y - 0.5, 5, 1);
        continue;
      }
      surface.text('soft', stage.isExpanded(track) ? '▾' : '▸', 14, y);
      surface.font(track.number === undefined ? 400 : 600);
      const left = 34 + surface.text('ink', track.title, 28, y, { room: GUTTER - 36 });
      surface.font();
      surface.text('faint', track.note, left, y, { room: GUTTER - left - 8 });
    }
  }
}
