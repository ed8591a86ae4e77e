// Paints what lies over the rows: the critical path, the arrows and the selection.
import { WAKE } from '../data/scene.js';
import { colour } from '../ui/theme.js';
import { GUTTER } from './stage.js';

/** @typedef {import('../data/scene.js').Arrow} Arrow */
/** @typedef {{arrow: Arrow, x1: number, y1: number, x2: number, y2: number}} Stroke */

const MOST_ARROWS = 250;
const APART_PIXELS = 14; // of the heads in one row
const MOST_CROWDED = 200; // with more left out than this, a few say as much as many
const MOST_TRIED = 5000;
const FEW_COLUMNS = 14;
const FEW_ROWS = 4;
const CELLS_HIGH = 4096;
const SHORTEST_PIXELS = 8;
const REACH_PIXELS = 5;

export class OverlayPainter {
  /**
   * @param {import('./stage.js').Stage} stage
   * @param {import('../ui/surface.js').Surface} surface
   */
  constructor(stage, surface) {
    this.stage = stage;
    this.surface = surface;
    /** @type {Stroke[]} */
    this.strokes = [];
    this.lacksArrows = false;
  }

  paint() {
    const { stage, surface } = this;
    const { pen } = surface;
    const scene = stage.source.sceneFor(stage, stage.visibleTracks());
    pen.save();
    pen.translate(GUTTER, -stage.scroll);
    pen.beginPath();
    pen.rect(0, stage.scroll, stage.width, surface.height);
    pen.clip();
    if (stage.showsPath) this.paintPath(scene.path.level(stage.pixelSeconds));
    if (!this.chooseArrows(scene, APART_PIXELS, APART_PIXELS, MOST_CROWDED))
      this.chooseArrows(scene, stage.width / FEW_COLUMNS, stage.room / FEW_ROWS, MOST_TRIED);
    this.paintArrows();
    this.paintSelection();
    pen.restore();
  }

  /** @param {number} time */
  clampedX(time) {
    return Math.max(-2, Math.min(this.stage.width + 2, this.stage.xOf(time)));
  }

  /** @param {import('../data/spans.js').Spans} path */
  paintPath(path) {
    const { stage, surface } = this;
    let before = NaN; // the height of the stretch that ends where this one begins
    for (let i = path.find(stage.begin); i < path.length && path.begin[i] < stage.end; i++) {
      const left = this.clampedX(path.begin[i]);
      const width = this.clampedX(path.end[i]) - left;
      const isPlain = path.count[i] === 1 && width >= 3;
      const from = i && stage.xOf(path.begin[i]) - stage.xOf(path.end[i - 1]) < 2 ? before : NaN;
      before = NaN;
      for (let part = path.firstPart[i]; part < path.firstPart[i + 1]; part++) {
        const bar = stage.layout.bars.get(path.label[part]);
        if (!bar) continue;
        const y = Math.round(
          bar.height < 10 ? bar.top + bar.height / 2 - 1 : bar.top + bar.height - 2,
        );
        const share = path.seconds[part] / (path.end[i] - path.begin[i]);
        surface.box('path', left, y, width, bar.height < 10 ? 2 : 4, Math.min(1, share));
        if (isPlain && !Number.isNaN(from)) surface.box('path', left, from, 1, y - from, 0.5);
        if (isPlain) before = y;
      }
    }
  }

  /**
   * Takes the longest that ends in each cell of a grid.
   * @param {import('../data/scene.js').Scene} scene
   * @param {number} wide of a cell
   * @param {number} high
   * @param {number} mostLeftOut
   * @returns {boolean} false if it gave up
   */
  chooseArrows(scene, wide, high, mostLeftOut) {
    const { stage } = this;
    const { begin, end, scroll, room, layout } = stage;
    const taken = new Set();
    let leftOut = 0;
    this.strokes = [];
    this.lacksArrows = stage.showsArrows && scene.arrows.length < scene.arrowCount;
    for (const arrow of stage.showsArrows ? scene.arrows : []) {
      if (Math.max(arrow.from, arrow.to) < begin || Math.min(arrow.from, arrow.to) > end) continue;
      const from = layout.bars.get(arrow.fromTrack);
      const to = layout.bars.get(arrow.toTrack);
      if (!from || !to) continue;
      const y1 = from.top + from.height / 2;
      const y2 = to.top + to.height / 2;
      if (
        Math.abs(y1 - scroll - room / 2) > room / 2 &&
        Math.abs(y2 - scroll - room / 2) > room / 2
      )
        continue;
      const x2 = stage.xOf(arrow.to);
      const cell =
        Math.floor(this.clampedX(arrow.to) / wide) * CELLS_HIGH +
        (Math.floor(Math.max(scroll - high, Math.min(y2, scroll + room + high)) / high) %
          CELLS_HIGH);
      if (Math.abs(y2 - y1) < SHORTEST_PIXELS || taken.has(cell)) {
        this.lacksArrows = true;
        if (++leftOut > mostLeftOut) return false;
        continue;
      }
      taken.add(cell);
      this.strokes.push({ arrow, x1: stage.xOf(arrow.from), y1, x2, y2 });
      if (this.strokes.length > MOST_ARROWS) return false;
    }
    return true;
  }

  paintArrows() {
    const { pen } = this.surface;
    pen.strokeStyle = pen.fillStyle = colour('ink');
    pen.globalAlpha = this.strokes.length > 40 ? 0.5 : 0.85;
    for (const { arrow, x1, y1, x2, y2 } of this.strokes) {
      const angle = Math.atan2(y2 - y1, x2 - x1);
      /** @type {(x: number) => [number, number]} far outside, dashes would take long to draw */
      const near = (x) => {
        const inside = Math.max(-10, Math.min(this.stage.width + 10, x));
        return [inside, y1 + ((y2 - y1) * (inside - x1)) / (x2 - x1)];
      };
      /** @type {[number, number][]} */
      const [tail, head] =
        x1 === x2
          ? [
              [x1, y1],
              [x2, y2],
            ]
          : [near(x1), near(x2)];
      pen.setLineDash(arrow.kind >= WAKE ? [3, 2] : []);
      pen.beginPath();
      pen.moveTo(...tail);
      pen.lineTo(...head);
      pen.stroke();
      pen.beginPath();
      pen.moveTo(...head);
      for (const side of [-0.45, 0.45])
        pen.lineTo(head[0] - 7 * Math.cos(angle + side), head[1] - 7 * Math.sin(angle + side));
      pen.fill();
    }
    pen.globalAlpha = 1;
    pen.setLineDash([]);
  }

  paintSelection() {
    const { stage, surface } = this;
    const { selection, cursor } = stage;
    if (!selection) return;
    const [left, right] = [selection.begin, selection.end].map((time) =>
      Math.round(this.clampedX(time)),
    );
    surface.box('paper', 0, stage.scroll, left, surface.height, 0.45);
    surface.box('paper', right, stage.scroll, stage.width - right, surface.height, 0.45);
    for (const x of [left - 1, right]) surface.box('accent', x, stage.scroll, 1, surface.height);
    if (!cursor || cursor.track !== selection.track) return;
    surface.pen.strokeStyle = colour('ink');
    surface.pen.lineWidth = 2;
    surface.pen.strokeRect(left, Math.round(cursor.top), right - left, Math.round(cursor.height));
  }

  /**
   * The arrow with an end near this point of the layout.
   * @param {number} x
   * @param {number} y
   */
  arrowAt(x, y) {
    const near = this.strokes.find(
      ({ x1, y1, x2, y2 }) =>
        Math.min(Math.hypot(x - x1, y - y1), Math.hypot(x - x2, y - y2)) <= REACH_PIXELS,
    );
    return near?.arrow;
  }
}
