// A canvas that is sharp at any pixel density, and follows its size and the theme.
import { el } from './dom.js';
import { colour } from './theme.js';

const TEXT_PIXELS = 11;

export class Surface {
  /**
   * @param {Record<string, string | number>} attributes
   * @param {() => void} paint
   */
  constructor(attributes, paint) {
    this.element = el('canvas', attributes);
    this.pen = /** @type {CanvasRenderingContext2D} */ (this.element.getContext('2d'));
    this.paint = paint;
    this.width = 0;
    this.height = 0;
    this.isDue = false;
    new ResizeObserver(() => this.refresh()).observe(this.element);
    addEventListener('themechange', () => this.refresh());
  }

  /** Paints it at the next frame. */
  refresh() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      const { element, pen } = this;
      if (!element.clientWidth || !element.clientHeight) return;
      this.width = element.clientWidth;
      this.height = element.clientHeight;
      const [wide, high] = [this.width, this.height].map((size) =>
        Math.round(size * devicePixelRatio),
      );
      if (element.width !== wide || element.height !== high) {
        element.width = wide;
        element.height = high;
      }
      pen.setTransform(wide / this.width, 0, 0, high / this.height, 0, 0);
      pen.clearRect(0, 0, this.width, this.height);
      pen.textBaseline = 'middle';
      pen.imageSmoothingEnabled = false;
      this.font();
      this.paint();
    });
  }

  font(weight = 400) {
    this.pen.font = `${weight} ${TEXT_PIXELS}px ${colour('font')}`;
  }

  /** @param {MouseEvent} event */
  pointOf(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  clientOf(x, y) {
    const { left, top } = this.element.getBoundingClientRect();
    return { clientX: left + x, clientY: top + y };
  }

  /**
   * @param {string} shade
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   */
  box(shade, x, y, width, height, opacity = 1) {
    this.pen.fillStyle = colour(shade);
    this.pen.globalAlpha = opacity;
    this.pen.fillRect(x, y, width, height);
    this.pen.globalAlpha = 1;
  }

  /**
   * Cuts the end off a text that is wider than `room`. Returns the width that it took.
   * @param {string} shade
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {{room?: number, align?: CanvasTextAlign}} options
   */
  text(shade, text, x, y, { room = Infinity, align = 'left' } = {}) {
    const { pen } = this;
    let shown = text;
    let width = pen.measureText(shown).width;
    for (let kept = text.length; width > room; width = pen.measureText(shown).width) {
      kept = Math.min(kept - 1, Math.floor((kept * room) / width));
      if (!width || kept < 2) return 0;
      shown = `${text.slice(0, kept)}…`;
    }
    pen.fillStyle = colour(shade);
    pen.textAlign = align;
    pen.fillText(shown, x, y);
    return width;
  }
}
