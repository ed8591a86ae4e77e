// The timeline: ranks, threads and tasks over time. Its parts are in timeline/.
import { STATES } from '../data/states.js';
import { Axis } from '../timeline/axis.js';
import { Controls } from '../timeline/controls.js';
import { OverlayPainter } from '../timeline/overlay.js';
import { RowPainter } from '../timeline/rows.js';
import { GUTTER, RIGHT_MARGIN, Stage } from '../timeline/stage.js';
import { statistics } from '../timeline/statistics.js';
import { address, button, choice, el, fill, menu, searchBox, toggle } from '../ui/dom.js';
import { Surface } from '../ui/surface.js';
import { legend } from '../ui/table.js';
import { count, seconds } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Recording} Recording */
/** @typedef {import('../data/recording.js').Track} Track */

const SETTLE_MS = 120; // after the last change, until the slower work is done
const FEW_TRACKS = 8;

/** @param {Recording} recording */
function legendOf({ tracks, scene, report }) {
  const hasTasks = tracks.some((track) => track.number === undefined);
  const occurs = STATES.filter(
    ({ key }) =>
      report.thread_time?.[`${key}_s`] > 0 || (hasTasks && ['ready', 'blocked'].includes(key)),
  );
  const element = legend(occurs.filter(({ key }) => key !== 'off'));
  /** @type {(kind: string, text: string) => HTMLElement} */
  const sample = (kind, text) => el('span', {}, el('i', { class: `swatch ${kind}` }), text);
  element.append(
    sample('hatched', 'not all traced'),
    sample('crossed', 'not measured'),
    sample('dotted', 'summarised'),
    scene.path.length ? sample('path', 'critical path') : '',
  );
  return element;
}

class Timeline {
  /** @param {Recording} recording */
  constructor(recording) {
    const stage = (this.stage = new Stage(recording, () => this.update()));
    this.surface = new Surface({ class: 'rows' }, () => this.paint());
    this.painter = new RowPainter(stage, this.surface);
    this.overlay = new OverlayPainter(stage, this.surface);
    this.axis = new Axis(stage);
    this.filler = el('div');
    const about = 'Timeline. The arrow keys move in it; press ? for all keys.';
    const attributes = { class: 'scroller', tabindex: 0, role: 'application', 'aria-label': about };
    this.scroller = el('div', attributes, this.surface.element, this.filler);
    this.scroller.addEventListener('scroll', () => this.update());
    this.controls = new Controls(this);
    this.panel = el('aside', { 'aria-label': 'Statistics' });
    this.remark = el('span', { class: 'remark', role: 'status' });
    this.timer = 0;
    this.asked = ''; // the view that the server was last asked about
    this.hasMode = false;
    /** @type {Track | undefined} to bring into view once there is a layout */
    this.sought = undefined;

    this.search = searchBox('Search functions', (text) => stage.setSearch(text));
    this.search.addEventListener('keydown', (event) => {
      if (event.key === 'Enter') this.controls.findNext(event.shiftKey ? -1 : 1);
    });
    const modes = { fit: 'Fit all', states: 'States', calls: 'Calls' };
    this.modes = choice('Rows', modes, stage.mode, (mode) => this.setMode(mode));
    const footer = el('footer', {}, legendOf(recording), this.remark);
    const plot = el(
      'div',
      { class: 'plot' },
      this.toolbar(),
      this.axis.surface.element,
      this.scroller,
      footer,
    );
    this.element = el('div', { class: 'timeline' }, plot, this.panel);
  }

  toolbar() {
    const { stage } = this;
    const { scene, tracks } = stage.recording;
    /** @type {<Key extends keyof Stage>(key: Key) => (value: Stage[Key]) => void} */
    const setter = (key) => (value) => {
      stage[key] = value;
      stage.changed();
    };
    /** @param {boolean} all */
    const showHelpers = (all) => {
      stage.showsHelpers = all;
      stage.chooseTracks();
    };
    const orders = menu('Order', ['In order', 'Busiest first', 'Idlest first'], (index) => {
      stage.order = /** @type {const} */ (['rank', 'most', 'least'])[index];
      this.scroller.scrollTop = 0;
      stage.chooseTracks();
    });
    const zooms = [
      button('−', () => stage.zoom(0.5), { 'aria-label': 'Zoom out' }),
      button('+', () => stage.zoom(2), { 'aria-label': 'Zoom in' }),
      button('Whole run', () => stage.frame(scene)),
    ];
    return el(
      'div',
      { class: 'toolbar' },
      this.search,
      this.modes,
      choice(
        'Colour',
        { state: 'By state', function: 'By function' },
        stage.colouring,
        setter('colouring'),
      ),
      tracks.length > FEW_TRACKS && orders,
      scene.arrowCount > 0 && toggle('Arrows', true, setter('showsArrows')),
      scene.path.length > 0 && toggle('Critical path', true, setter('showsPath')),
      stage.gauges.some(({ series }) => series.kind !== 'cost') &&
        toggle('Counters', stage.showsCounters, (checked) => {
          stage.showsCounters = checked;
          stage.arrange();
        }),
      tracks.some((track) => track.helper) && toggle('Helper threads', false, showHelpers),
      el('div', { class: 'choice last' }, zooms),
    );
  }

  /** @param {Stage['mode']} mode */
  setMode(mode) {
    this.stage.mode = mode;
    this.stage.toggled.clear();
    this.modes.show(mode);
    this.stage.arrange();
  }

  /** The most detail with which every track is at least nearly in view. */
  chooseMode() {
    const { stage } = this;
    this.hasMode = true;
    if (stage.tracks.length <= FEW_TRACKS) this.setMode('calls');
    if (stage.mode === 'calls' && stage.layout.height <= 2 * stage.room) return;
    this.setMode('states');
    if (stage.layout.height > stage.room) this.setMode('fit');
    if (stage.tracks.length > FEW_TRACKS) return;
    // One track's calls show that the others have theirs.
    stage.toggled.add(stage.tracks.reduce((a, b) => (stage.depthOf(b) > stage.depthOf(a) ? b : a)));
    stage.arrange();
  }

  /** @param {Track} track */
  toggleTrack(track) {
    const { stage } = this;
    if (stage.mode === 'fit') this.setMode('states');
    if (!stage.toggled.delete(track)) stage.toggled.add(track);
    stage.arrange();
    const bar = stage.layout.bars.get(track.id);
    if (bar) this.reveal(bar);
  }

  /** @param {import('../timeline/layout.js').Row} row */
  reveal(row) {
    const { stage, scroller } = this;
    stage.cursor = row;
    this.update();
    if (row.top < scroller.scrollTop || row.top + row.height > scroller.scrollTop + stage.room)
      scroller.scrollTop = row.top - stage.room / 3;
  }

  update() {
    const { stage } = this;
    this.filler.style.height = `${Math.max(0, Math.floor(stage.layout.height - stage.room))}px`;
    this.surface.refresh();
    this.axis.surface.refresh();
    this.element.setAttribute('aria-busy', 'true');
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.settle(), SETTLE_MS);
  }

  paint() {
    const { stage, surface } = this;
    const width = Math.max(1, surface.width - GUTTER - RIGHT_MARGIN);
    if (stage.width !== width || stage.room !== surface.height) {
      stage.width = width;
      stage.room = surface.height;
      if (this.hasMode) stage.arrange();
      else this.chooseMode();
    }
    const bar = this.sought && stage.layout.bars.get(this.sought.id);
    if (bar) this.reveal(bar);
    this.sought = undefined;
    stage.scroll = Math.round(this.scroller.scrollTop);
    this.painter.paint();
    this.overlay.paint();
  }

  settle() {
    const { stage } = this;
    if (this.element.hidden) return;
    if (!this.surface.isDue) stage.fitDepths();
    if (this.surface.isDue) {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.settle(), SETTLE_MS);
      return;
    }
    const { source, selection } = stage;
    const asked = `${stage.begin} ${stage.end} ${stage.scroll}`;
    if (!source.failure || asked !== this.asked) source.want(stage, stage.visibleTracks());
    this.asked = asked;
    fill(
      this.panel,
      statistics(stage, (text) => this.setSearch(text)),
    );
    this.remark.textContent = this.remark.title = this.remarks().join(' ');
    this.element.setAttribute('aria-busy', String(source.isLoading));
    const place = {
      view: `${stage.begin},${stage.end}`,
      select: selection ? `${selection.begin},${selection.end}` : '',
      track: selection?.track?.id,
      find: stage.search,
    };
    if (location.hash.startsWith('#timeline'))
      history.replaceState(null, '', address('timeline', place));
  }

  remarks() {
    const { recording, source } = this.stage;
    const { head, report, scene } = recording;
    const until = report.run.events_until_s;
    const isShallow = this.stage.visibleTracks().some((track) => {
      const lane = source.laneFor(this.stage, track);
      return this.stage.isExpanded(track) && lane && lane.lines < lane.depth;
    });
    const advice = recording.served ? 'zoom in for more' : 'weft view --serve shows each';
    return [
      source.isLoading && 'Loading detail…',
      source.failure && `No detail from the server: ${source.failure}`,
      until < this.stage.end && `No events were stored after ${seconds(until)}.`,
      this.painter.isSummarised && `Short calls are summarised; ${advice}.`,
      this.overlay.lacksArrows && 'Only the longest arrows are drawn.',
      isShallow && 'The deepest calls are left out.',
      head.tracksLeftOut && `${count(head.tracksLeftOut)} more tracks are left out.`,
      scene.head.lacksValues && 'Some values are left out.',
    ].filter(Boolean);
  }

  /** @param {string} text */
  setSearch(text) {
    this.search.value = text;
    this.stage.setSearch(text.toLowerCase());
  }

  /** @param {URLSearchParams} parameters */
  show(parameters) {
    const { stage } = this;
    const [view, chosen] = ['view', 'select'].map((name) => {
      const [begin, end] = (parameters.get(name) ?? '').split(',').map(Number);
      return end > begin && Number.isFinite(end - begin) ? { begin, end } : null;
    });
    this.update();
    this.scroller.focus({ preventScroll: true });
    if (!String(parameters)) return;
    const track = stage.recording.trackOfId.get(Number(parameters.get('track')));
    this.sought = track;
    this.setSearch(parameters.get('find') ?? '');
    stage.select(chosen && { ...chosen, track });
    stage.frame(view ?? chosen ?? stage.recording.scene, view ? 0 : 1);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    return this.controls.press(event);
  }
}

/** @type {import('../main.js').View} */
export const timeline = {
  id: 'timeline',
  title: 'Timeline',
  applies: (recording) => recording.tracks.length > 0,
  build: (recording) => new Timeline(recording),
};
