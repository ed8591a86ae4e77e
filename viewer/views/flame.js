// The call paths of all threads, each as wide as its total time.
import { STATES } from '../data/states.js';
import { button, card, el, fill, searchBox } from '../ui/dom.js';
import { figure, verdictOf } from '../ui/table.js';
import { PALETTE, shadeOf } from '../ui/theme.js';
import { hideTip, withTip } from '../ui/tooltip.js';
import { count, percent, seconds, shortName } from '../ui/words.js';

/** @typedef {import('../data/recording.js').Row} Row */
/**
 * @typedef {object} Frame
 * @property {Row} row
 * @property {Frame?} parent
 * @property {Frame[]} children
 * @property {number} depth
 * @property {number} time no less than its children's, which estimates need not add up to
 */

const LEAST_SHARE = 0.001;

/** @param {Row[]} rows depth first */
function treeOf(rows) {
  /** @type {Frame} */
  const root = { row: { label: 'all threads' }, parent: null, children: [], depth: 0, time: 0 };
  /** @type {Map<number | undefined, Frame>} */
  const frames = new Map([[undefined, root]]);
  for (const row of rows) {
    const parent = frames.get(row.parent);
    if (!parent) continue;
    const frame = { row, parent, children: [], depth: parent.depth + 1, time: row.total_s ?? 0 };
    parent.children.push(frame);
    frames.set(row.id, frame);
  }
  for (const frame of [...frames.values()].reverse())
    frame.time = Math.max(
      frame.time,
      frame.children.reduce((sum, child) => sum + child.time, 0),
    );
  return root;
}

class Flame {
  /** @param {import('../data/recording.js').Recording} recording */
  constructor(recording) {
    this.root = this.top = treeOf(recording.rows('call_paths'));
    const named = [...recording.rows('functions'), ...recording.rows('constructs')];
    this.states = new Map(
      named.map((row) => [row.name, STATES.findIndex(({ key }) => key === row.state)]),
    );
    /** @type {Map<Frame, HTMLElement>} */
    this.shown = new Map();
    this.search = '';
    this.graph = el('div', { class: 'flame' });
    this.found = el('span', { class: 'about', role: 'status' });
    const box = searchBox('Search functions', (text) => {
      this.search = text;
      this.render();
    });
    const toolbar = el(
      'div',
      { class: 'toolbar' },
      box,
      button('Whole graph', () => this.zoom(this.root)),
      this.found,
    );
    const about =
      'Callers are above their callees, and each is as wide as its total time over all threads. Click one to zoom in. A hatched one is an estimate or a bound.';
    this.element = el(
      'div',
      { class: 'page wide' },
      card('Flame graph', `${about} ${recording.cutNote('call_paths')}`, toolbar, this.graph),
    );
    this.render();
  }

  /** @param {Frame} frame */
  matches(frame) {
    return Boolean(frame.parent) && frame.row.label.toLowerCase().includes(this.search);
  }

  /**
   * @param {Frame} frame
   * @returns {number} the time inside matches
   */
  matchedTime(frame) {
    return this.matches(frame)
      ? frame.time
      : frame.children.reduce((sum, child) => sum + this.matchedTime(child), 0);
  }

  /** @param {Frame} frame */
  zoom(frame) {
    this.top = frame;
    hideTip();
    this.render();
    this.shown.get(frame)?.focus();
  }

  /**
   * @param {Frame} frame
   * @returns {import('../ui/tooltip.js').Tip}
   */
  describe({ row, time, parent }) {
    if (!parent) return { title: row.label, facts: [['total', seconds(time)]] };
    /** @type {[string, string][]} */
    const facts = [['share', percent(time / this.root.time)]];
    if (row.self_s !== undefined) facts.unshift(['self', figure(row, 'self_s', seconds)]);
    if (row.total_s !== undefined) facts.unshift(['total', figure(row, 'total_s', seconds)]);
    if (row.calls) facts.push(['calls', (row.lacks_calls ? '≥ ' : '') + count(row.calls)]);
    return { title: row.label, about: row.module, facts };
  }

  /**
   * @param {Frame} frame
   * @param {number} left
   * @param {number} share
   */
  place(frame, left, share) {
    const { row } = frame;
    const plain = frame.parent
      ? PALETTE[shadeOf(row.name, this.states.get(row.name) ?? 0)]
      : 'other';
    const shade = !this.search ? plain : this.matches(frame) ? 'match' : 'dimmed';
    const element = button(
      share > 0.015 ? shortName(row.label, (share * innerWidth) / 7.5) : '',
      () => this.zoom(frame),
      {
        class: `${shade} ${verdictOf(row, 'total_s').accuracy === 'exact' ? '' : 'hatched'}`,
        'aria-label': row.label,
        tabindex: frame === this.top ? '0' : '-1',
        '--left': String(left),
        '--share': String(share),
        '--depth': String(frame.depth),
        '--colour': `var(--${shade})`,
      },
    );
    this.shown.set(
      frame,
      withTip(element, () => this.describe(frame)),
    );
  }

  render() {
    this.shown.clear();
    for (let frame = this.top.parent; frame; frame = frame.parent) this.place(frame, 0, 1);
    let depth = 0;
    /** @type {(frame: Frame, left: number) => void} */
    const descend = (frame, left) => {
      this.place(frame, left, frame.time / this.top.time);
      depth = Math.max(depth, frame.depth);
      let next = left;
      for (const child of frame.children) {
        if (child.time / this.top.time >= LEAST_SHARE) descend(child, next);
        next += child.time / this.top.time;
      }
    };
    descend(this.top, 0);
    fill(this.graph, [...this.shown.values()]).style.setProperty('--depth', String(depth + 1));
    const share = this.search && percent(this.matchedTime(this.root) / this.root.time);
    this.found.textContent = share && `Matches cover ${share} of the graph.`;
  }

  /** @param {KeyboardEvent} event */
  press({ key, target }) {
    if (key === 'Escape' || key === '0') {
      this.zoom(this.root);
      return true;
    }
    if (!key.startsWith('Arrow')) return false;
    const frames = [...this.shown.keys()];
    const here = frames.find((frame) => this.shown.get(frame) === target);
    const level = frames.filter((frame) => frame.depth === here?.depth);
    /** @type {Record<string, Frame | null | undefined>} */
    const moves = {
      ArrowUp: here?.parent,
      ArrowDown: here?.children.find((child) => this.shown.has(child)),
      ArrowLeft: here && level[level.indexOf(here) - 1],
      ArrowRight: here && level[level.indexOf(here) + 1],
    };
    this.shown.get(moves[key] ?? here ?? this.top)?.focus();
    return true;
  }
}

/** @type {import('../main.js').View} */
export const flame = {
  id: 'flame',
  title: 'Flame graph',
  applies: (recording) => recording.rows('call_paths').some((row) => row.total_s > 0),
  build: (recording) => new Flame(recording),
};
