// What the pointer and the keys do to the timeline.
import { MATCH } from '../ui/theme.js';
import { hideTip, showTip } from '../ui/tooltip.js';
import { MAP_HEIGHT, MAP_TOP } from './axis.js';
import { describeArrow, describeRow, describeSpan, spanAt } from './describe.js';
import { GUTTER } from './stage.js';

/** @typedef {import('./layout.js').Row} Row */
/** @typedef {import('../ui/surface.js').Surface} Surface */
/** @typedef {{x: number, y: number}} Point from the plot's left edge, and the surface's top */
/**
 * @typedef {object} Host
 * @property {import('./stage.js').Stage} stage
 * @property {Surface} surface
 * @property {HTMLElement} scroller
 * @property {import('./overlay.js').OverlayPainter} overlay
 * @property {import('./axis.js').Axis} axis
 * @property {(row: Row) => void} reveal
 * @property {(track: import('../data/recording.js').Track) => void} toggleTrack
 */

const DRAG_PIXELS = 3;

/**
 * @param {Surface} surface
 * @param {MouseEvent} event
 */
function pointOf(surface, event) {
  const { x, y } = surface.pointOf(event);
  return { x: x - GUTTER, y };
}

/**
 * @param {Surface} surface
 * @param {(start: Point, event: PointerEvent) => (now: Point) => void} beginDrag
 * @param {(at: Point) => void} click
 */
function onDrag(surface, beginDrag, click) {
  const { element } = surface;
  element.addEventListener('pointerdown', (down) => {
    if (down.button) return;
    const start = pointOf(surface, down);
    const drag = beginDrag(start, down);
    const ending = new AbortController();
    const options = { signal: ending.signal };
    let hasMoved = false;
    /** @param {PointerEvent} event */
    const move = (event) => {
      const now = pointOf(surface, event);
      hasMoved ||= Math.hypot(now.x - start.x, now.y - start.y) > DRAG_PIXELS;
      if (!hasMoved) return;
      hideTip();
      drag(now);
    };
    element.setPointerCapture(down.pointerId);
    element.addEventListener('pointermove', move, options);
    element.addEventListener('pointerup', () => hasMoved || click(start), options);
    for (const end of ['pointerup', 'pointercancel'])
      element.addEventListener(end, () => ending.abort(), options);
  });
}

export class Controls {
  /** @param {Host} host */
  constructor(host) {
    this.host = host;
    this.stage = host.stage;
    /** @type {number | undefined} where the pointer is over the plot */
    this.pointerX = undefined;
    const { surface, axis } = host;
    onDrag(
      surface,
      (start, event) => (event.shiftKey ? this.selecting(start) : this.panning(start)),
      (at) => this.click(at),
    );
    /** @param {Point} at */
    const isOnMap = (at) => at.y < MAP_TOP + MAP_HEIGHT + 2;
    onDrag(
      axis.surface,
      (start) => (isOnMap(start) ? this.framing(start) : this.selecting(start)),
      (at) =>
        isOnMap(at)
          ? this.stage.pan(this.timeOnMap(at) - (this.stage.begin + this.stage.end) / 2)
          : this.stage.select(null),
    );
    surface.element.addEventListener('pointermove', (event) => event.buttons || this.hover(event));
    surface.element.addEventListener('pointerleave', () => {
      this.pointerX = undefined;
      hideTip();
    });
    surface.element.addEventListener('dblclick', (event) => {
      if (this.stage.selection && pointOf(surface, event).x >= 0)
        this.stage.frame(this.stage.selection);
    });
    for (const one of [surface, axis.surface])
      one.element.addEventListener('wheel', (event) => this.wheel(one, event), { passive: false });
  }

  /** @param {Point} at */
  timeOnMap({ x }) {
    const { scene } = this.stage.recording;
    return scene.begin + (scene.end - scene.begin) * Math.max(0, Math.min(1, x / this.stage.width));
  }

  /** @param {Point} start */
  selecting(start) {
    const anchor = this.stage.timeAt(start.x);
    return (/** @type {Point} */ now) => {
      const [begin, end] = [anchor, this.stage.timeAt(now.x)].sort((a, b) => a - b);
      this.stage.select(end > begin ? { begin, end } : null);
    };
  }

  /** @param {Point} start */
  panning(start) {
    const { begin, end, pixelSeconds, scroll } = this.stage;
    return (/** @type {Point} */ now) => {
      const shift = (start.x - now.x) * pixelSeconds;
      this.host.scroller.scrollTop = scroll + start.y - now.y;
      this.stage.setRange(begin + shift, end + shift);
    };
  }

  /**
   * On the map, a drag moves the frame of the view, or draws a new one.
   * @param {Point} start
   */
  framing(start) {
    const { begin, end, recording } = this.stage;
    const anchor = this.timeOnMap(start);
    const isZoomed = begin > recording.scene.begin || end < recording.scene.end;
    return (/** @type {Point} */ now) => {
      const time = this.timeOnMap(now);
      if (isZoomed && anchor >= begin && anchor <= end)
        this.stage.setRange(begin + time - anchor, end + time - anchor);
      else this.stage.setRange(Math.min(anchor, time), Math.max(anchor, time));
    };
  }

  /** @param {Point} at */
  click({ x, y }) {
    const { stage } = this;
    const row = stage.layout.rowAt(y + stage.scroll);
    const track = row?.track;
    if (track) stage.cursor = row;
    if (x < 0) {
      if (track) this.host.toggleTrack(track);
      return;
    }
    const span = row && spanAt(stage, row, stage.timeAt(x));
    stage.select(
      span && span.end > span.begin ? { begin: span.begin, end: span.end, track } : null,
    );
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const { stage, host } = this;
    const { x, y } = pointOf(host.surface, event);
    const row = stage.layout.rowAt(y + stage.scroll);
    const arrow = host.overlay.arrowAt(x, y + stage.scroll);
    this.pointerX = x >= 0 ? x : undefined;
    host.surface.element.style.cursor = x < 0 && row?.track ? 'pointer' : '';
    if (arrow) showTip(describeArrow(stage, arrow), event);
    else if (x >= 0) showTip(row ? describeRow(stage, row, stage.timeAt(x)) : null, event);
    else
      showTip(
        row?.track
          ? { title: row.track.title, about: `${row.track.note} · pid ${row.track.pid}` }
          : null,
        event,
      );
  }

  /**
   * The wheel scrolls the rows if there are more than fit, and otherwise zooms.
   * @param {Surface} surface
   * @param {WheelEvent} event
   */
  wheel(surface, event) {
    const { stage } = this;
    const scale = event.deltaMode ? 30 : 1;
    const canScroll = surface === this.host.surface && stage.layout.height > stage.room + 1;
    hideTip();
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
      stage.pan((event.deltaX || event.deltaY) * scale * stage.pixelSeconds);
    else if (event.ctrlKey || event.metaKey || !canScroll)
      stage.zoom(2 ** ((-event.deltaY * scale) / 200), stage.timeAt(pointOf(surface, event).x));
    else return;
    event.preventDefault();
  }

  /** @param {number} direction */
  moveCursor(direction) {
    const { stage } = this;
    const rows = stage.layout.rows.filter((row) => row.kind === 'bar' || row.kind === 'calls');
    const first = stage.visibleRows().find((row) => row.kind === 'bar') ?? rows[0];
    const next = stage.cursor ? rows[rows.indexOf(stage.cursor) + direction] : first;
    if (next) this.host.reveal(next);
  }

  /**
   * @param {Row} row
   * @param {import('../data/spans.js').Spans} spans
   * @param {number} index
   */
  pick(row, spans, index) {
    const { stage, host } = this;
    const span = { begin: spans.begin[index], end: spans.end[index] };
    host.reveal(row);
    stage.select({ ...span, track: row.track });
    if (span.end - span.begin < 4 * stage.pixelSeconds) stage.frame(span, 10);
    else if (span.begin >= stage.end || span.end <= stage.begin)
      stage.pan(span.begin - stage.timeAt(stage.width / 4));
    const x = Math.max(0, stage.xOf(span.begin));
    const at = host.surface.clientOf(GUTTER + x, row.top + row.height - host.scroller.scrollTop);
    const found = spanAt(stage, row, (span.begin + span.end) / 2);
    showTip(row.track && found ? describeSpan(stage, row, row.track, found) : null, at);
  }

  /** @param {number} direction */
  step(direction) {
    const { stage } = this;
    if (!stage.cursor) this.moveCursor(0);
    const { cursor, selection } = stage;
    const spans = cursor && stage.lineOf(cursor).spans;
    if (!spans) return;
    const middle = selection ? (selection.begin + selection.end) / 2 : stage.begin;
    const near = spans.find(middle);
    const isOn = spans.begin[near] === selection?.begin && spans.end[near] === selection.end;
    const index = isOn || direction < 0 ? near + direction : near;
    if (index >= 0 && index < spans.length) this.pick(cursor, spans, index);
  }

  /**
   * Selects the call that matches the search and begins next, in any track. It wraps around.
   * @param {number} direction
   */
  findNext(direction) {
    const { stage } = this;
    const { overview } = stage.source;
    const from =
      stage.selection?.begin ?? (direction > 0 ? stage.begin - stage.pixelSeconds : stage.end);
    const found =
      this.firstMatch(from, direction) ??
      this.firstMatch(direction > 0 ? -1 : 2 * overview.end, direction);
    if (!found) return;
    if (!stage.isExpanded(found.track)) this.host.toggleTrack(found.track);
    const row = stage.layout.rows.find(
      ({ track, kind, depth }) =>
        track === found.track && kind === 'calls' && depth === found.depth,
    );
    if (row) this.pick(row, found.spans, found.index);
  }

  /**
   * @param {number} from
   * @param {number} direction
   */
  firstMatch(from, direction) {
    const { stage } = this;
    let best = null;
    for (const track of stage.tracks) {
      // A server's scene has single calls where the overview has summaries.
      const lanes = new Set([
        stage.source.laneFor(stage, track),
        stage.source.overview.lanes.get(track.id),
      ]);
      for (const lane of lanes) {
        for (let depth = 0; lane && depth < lane.lines; depth++) {
          const spans = lane.calls(depth);
          if (!spans) continue;
          const index = this.matchIn(spans, from, direction);
          const distance = (spans.begin[index] - from) * direction;
          if (index >= 0 && (!best || distance < best.distance))
            best = { track, depth, spans, index, distance };
        }
      }
    }
    return best;
  }

  /**
   * @param {import('../data/spans.js').Spans} spans
   * @param {number} from
   * @param {number} direction
   */
  matchIn(spans, from, direction) {
    for (
      let i = Math.min(spans.find(from), spans.length - 1);
      i >= 0 && i < spans.length;
      i += direction
    ) {
      if ((spans.begin[i] - from) * direction <= 0) continue;
      for (let part = spans.firstPart[i]; part < spans.firstPart[i + 1]; part++)
        if (this.stage.shade(spans.label[part]) === MATCH) return i;
    }
    return -1;
  }

  /** @param {KeyboardEvent} event */
  press({ key, target }) {
    const { stage } = this;
    const anchor = this.pointerX === undefined ? undefined : stage.timeAt(this.pointerX);
    const stride = (stage.end - stage.begin) / 8;
    const isOnControl = target instanceof Element && target.matches('a, button');
    /** @type {[string[], () => unknown][]} */
    const actions = [
      [['w', '+', '='], () => stage.zoom(2, anchor)],
      [['s', '-'], () => stage.zoom(0.5, anchor)],
      [['a', 'ArrowLeft'], () => stage.pan(-stride)],
      [['d', 'ArrowRight'], () => stage.pan(stride)],
      [['ArrowUp'], () => this.moveCursor(-1)],
      [['ArrowDown'], () => this.moveCursor(1)],
      [
        isOnControl ? [] : ['Enter'],
        () => stage.cursor?.track && this.host.toggleTrack(stage.cursor.track),
      ],
      [['['], () => this.step(-1)],
      [[']'], () => this.step(1)],
      [['n'], () => this.findNext(1)],
      [['N'], () => this.findNext(-1)],
      [['m'], () => stage.select({ begin: stage.begin, end: stage.end })],
      [['f'], () => stage.selection && stage.frame(stage.selection)],
      [['0'], () => stage.frame(stage.recording.scene)],
      [['Escape'], () => stage.select(null)],
    ];
    const action = actions.find(([keys]) => keys.includes(key));
    if (!action) return false;
    hideTip();
    this.host.scroller.focus({ preventScroll: true });
    action[1]();
    return true;
  }
}
