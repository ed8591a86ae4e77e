// Above the rows: the states of all threads over the whole run, and a ruler of the part in view.
import { Surface } from '../ui/surface.js';
import { colour } from '../ui/theme.js';
import { moment, roundUp, seconds } from '../ui/words.js';
import { doubtSeries } from './layout.js';
import { HATCH, rasterFor } from './raster.js';
import { addMarks, addSpans } from './rows.js';
import { GUTTER } from './stage.js';

export const MAP_TOP = 8;
export const MAP_HEIGHT = 36;

export class Axis {
  /** @param {import('./stage.js').Stage} stage */
  constructor(stage) {
    this.stage = stage;
    this.surface = new Surface({ class: 'axis', 'aria-hidden': 'true' }, () => this.paint());
    /** @type {import('./raster.js').Raster | undefined} */
    this.map = undefined;
    addEventListener('themechange', () => (this.map = undefined));
  }

  makeMap() {
    const { recording, width } = this.stage;
    const { scene } = recording;
    const map = rasterFor(undefined, width, MAP_HEIGHT);
    const threads = recording.tracks.filter((track) => track.number !== undefined && !track.helper);
    for (const track of threads) {
      const lane = scene.lanes.get(track.id);
      if (lane) addSpans(map, scene, lane.states, {});
      addMarks(map, scene, doubtSeries(scene, track), HATCH);
    }
    // Where threads come and go, the most that were alive at once fill the height.
    map.flush(0, MAP_HEIGHT, map.peak());
    return map;
  }

  paint() {
    const { stage, surface } = this;
    const { scene } = stage.recording;
    if (this.map?.width !== stage.width) this.map = this.makeMap();
    surface.box('well', GUTTER, MAP_TOP, stage.width, MAP_HEIGHT);
    this.map.show(surface.pen, GUTTER, MAP_TOP);
    surface.text('soft', 'all threads, whole run', 14, MAP_TOP + MAP_HEIGHT / 2);
    const [left, right] = [stage.begin, stage.end].map((time) =>
      Math.round((stage.width * (time - scene.begin)) / (scene.end - scene.begin)),
    );
    if (right - left < stage.width) {
      surface.box('paper', GUTTER, MAP_TOP, left, MAP_HEIGHT, 0.6);
      surface.box('paper', GUTTER + right, MAP_TOP, stage.width - right, MAP_HEIGHT, 0.6);
      surface.pen.strokeStyle = colour('ink');
      surface.pen.lineWidth = 2;
      surface.pen.strokeRect(GUTTER + left, MAP_TOP - 1, right - left, MAP_HEIGHT + 2);
    }
    this.paintRuler(surface.height - 1);
  }

  /**
   * Far in, the marks count from a round time that the gutter shows.
   * @param {number} y
   */
  paintRuler(y) {
    const { stage, surface } = this;
    const step = roundUp(stage.pixelSeconds * 90);
    const round = 10 ** Math.ceil(Math.log10(stage.end - stage.begin) + 0.3);
    const base = stage.end / step > 2000 ? Math.floor(stage.begin / round) * round : 0;
    if (base)
      surface.text('ink', `${moment(base, round)} +`, GUTTER - 8, y - 10, { align: 'right' });
    surface.box('line', GUTTER, y, stage.width, 1);
    for (let n = Math.ceil((stage.begin - base) / step); base + n * step <= stage.end; n++) {
      const x = Math.round(stage.xOf(base + n * step));
      surface.box('faint', GUTTER + x, y - 14, 1, 14);
      const text = moment(n * step, step, stage.end - base);
      if (surface.pen.measureText(text).width < stage.width - x)
        surface.text('soft', text, GUTTER + x + 5, y - 9);
    }
    const { selection } = stage;
    if (!selection || selection.end < stage.begin || selection.begin > stage.end) return;
    const [left, right] = [selection.begin, selection.end].map((time) =>
      Math.max(0, Math.min(stage.width, stage.xOf(time))),
    );
    surface.box('accent', GUTTER + left - 1, y - 17, right - left + 2, 18);
    const text = seconds(selection.end - selection.begin);
    if (surface.pen.measureText(text).width < right - left)
      surface.text('paper', text, GUTTER + (left + right) / 2, y - 8, { align: 'center' });
  }
}
