// Paints any number of spans in a time that depends on the pixels. Spans add their share of each
// column to a strip, so one narrower than a pixel still counts for what it is worth.
import { channels, PALETTE } from '../ui/theme.js';

/** Not colours but patterns over them. */
export const HATCH = PALETTE.length;
export const CROSS = HATCH + 1;
export const DOTS = HATCH + 2;

const LEAST_STACKED_PIXELS = 6; // a lower strip blends its colours
const NOTHING = 1e-4;

/**
 * @param {number} red
 * @param {number} green
 * @param {number} blue
 * @param {number} opacity
 */
function pixelOf(red, green, blue, opacity = 255) {
  return (opacity << 24) | (blue << 16) | (green << 8) | red;
}

export class Raster {
  /**
   * @param {number} width
   * @param {number} height
   */
  constructor(width, height) {
    this.width = width;
    this.height = height;
    this.image = new ImageData(width, height);
    this.pixels = new Int32Array(this.image.data.buffer);
    /** By shade, how each column's share differs from that of the one before. */
    this.steps = Array.from({ length: DOTS + 1 }, () => new Float64Array(width + 2));
    this.below = new Float64Array(width); // how much of each column is stacked already
    this.touched = new Uint8Array(width + 2); // the columns that have a step
    this.used = 0; // a bit for each shade
    this.canvas = document.createElement('canvas');
    this.canvas.width = width;
    this.canvas.height = height;
    /** @type {number[][]} */
    this.colours = [];
  }

  clear() {
    this.pixels.fill(0);
    this.colours = PALETTE.map(channels);
  }

  /**
   * @param {number} shade
   * @param {number} left
   * @param {number} right
   * @param {number} share
   */
  add(shade, left, right, share) {
    const from = left > 0 ? left : 0;
    const to = right < this.width ? right : this.width;
    if (from >= to) return;
    const steps = this.steps[shade];
    const first = from | 0;
    const last = to | 0;
    steps[first] += share * (1 - (from - first));
    steps[first + 1] += share * (from - first);
    steps[last] -= share * (1 - (to - last));
    steps[last + 1] -= share * (to - last);
    const { touched } = this;
    touched[first] = touched[first + 1] = touched[last] = touched[last + 1] = 1;
    this.used |= 1 << shade;
  }

  /** The most that was added to any column. */
  peak() {
    let most = NOTHING;
    for (let x = 0, sum = 0; x < this.width; x++) {
      for (let shade = 0; shade < HATCH; shade++) sum += this.steps[shade][x];
      most = Math.max(most, sum);
    }
    return most;
  }

  /**
   * Paints what was added, over `count`, and begins a new strip.
   * @param {number} top
   * @param {number} height
   * @param {number} count
   */
  flush(top, height, count = 1) {
    const { width } = this;
    const scale = 1 / count;
    const used = this.steps.map((_, shade) => shade).filter((shade) => this.used & (1 << shade));
    const isStacked = height >= LEAST_STACKED_PIXELS;
    for (const shade of used.filter((one) => isStacked || one >= HATCH)) {
      const steps = this.steps[shade];
      for (let x = 0, sum = 0; x < width; x++) steps[x] = (sum += steps[x]) * scale;
    }
    const shades = used.filter((shade) => shade < HATCH);
    if (isStacked) this.stack(shades, top, height);
    else this.blend(shades, top, height, count);
    for (const shade of used) {
      if (shade >= HATCH) this.pattern(shade, top, height);
      this.steps[shade].fill(0);
    }
    this.touched.fill(0);
    this.used = 0;
  }

  /**
   * @param {number[]} shades
   * @param {number} top
   * @param {number} height
   */
  stack(shades, top, height) {
    const { pixels, width } = this;
    const below = this.below.fill(0);
    for (const shade of shades) {
      const shares = this.steps[shade];
      const [red, green, blue] = this.colours[shade];
      const pixel = pixelOf(red, green, blue);
      for (let x = 0; x < width; x++) {
        if (shares[x] < NOTHING) continue;
        // The first shade of a column gets a pixel, however little it has.
        const from = (below[x] * height + 0.5) | 0;
        below[x] += shares[x];
        const to = Math.min(height, Math.max(1, (below[x] * height + 0.5) | 0));
        const end = Math.min(this.height, top + height - from) * width;
        for (let at = Math.max(0, top + height - to) * width + x; at < end; at += width)
          pixels[at] = pixel;
      }
    }
  }

  /**
   * @param {number[]} shades
   * @param {number} top
   * @param {number} height
   * @param {number} count
   */
  blend(shades, top, height, count) {
    const { pixels, width } = this;
    const [first, end] = [Math.max(0, top), Math.min(this.height, top + height)];
    if (first >= end) return;
    const steps = shades.map((shade) => this.steps[shade]);
    const colours = shades.map((shade) => this.colours[shade]);
    const { touched } = this;
    // Most columns are like the one before, so this works on the steps.
    for (let x = 0, red = 0, green = 0, blue = 0, all = 0, pixel = 0; x < width; x++) {
      if (touched[x]) {
        for (let i = 0; i < steps.length; i++) {
          const step = steps[i][x];
          red += step * colours[i][0];
          green += step * colours[i][1];
          blue += step * colours[i][2];
          all += step;
        }
        const opacity = all < NOTHING ? 0 : 255 * Math.min(1, 0.2 + all / count);
        pixel = opacity
          ? pixelOf(red / all + 0.5, green / all + 0.5, blue / all + 0.5, opacity)
          : 0;
      }
      pixels[first * width + x] = pixel;
    }
    for (let y = first + 1; y < end; y++)
      pixels.copyWithin(y * width, first * width, (first + 1) * width);
  }

  /**
   * Lets the paper show through.
   * @param {number} kind
   * @param {number} top
   * @param {number} height
   */
  pattern(kind, top, height) {
    const { pixels, width } = this;
    const shares = this.steps[kind];
    const period = kind === DOTS ? 4 : 6;
    /** @type {(y: number, first: number) => void} */
    const fade = (y, first) => {
      for (let x = first; x < width; x += period) {
        const at = y * width + x;
        if (shares[x] > 0.02 && pixels[at]) pixels[at] = (pixels[at] & 0xffffff) | 0x58000000;
      }
    };
    for (let y = Math.max(0, top); y < Math.min(this.height, top + height); y++) {
      if (kind === DOTS && (y - top) % period === 2) fade(y, 0);
      if (kind !== DOTS) fade(y, period - 1 - (y % period));
      if (kind === CROSS) fade(y, y % period);
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {number} left
   */
  show(pen, left, top = 0) {
    this.canvas.getContext('2d')?.putImageData(this.image, 0, 0);
    pen.drawImage(this.canvas, left, top);
  }
}

/**
 * A cleared raster of this size: the old one, if that fits.
 * @param {Raster | undefined} old
 * @param {number} width
 * @param {number} height
 */
export function rasterFor(old, width, height) {
  const raster = old?.width === width && old.height === height ? old : new Raster(width, height);
  raster.clear();
  return raster;
}
