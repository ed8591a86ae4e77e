// Opens the page's data, and shows the view that the address names.
import { bytesOf, unpack } from './data/packet.js';
import { Recording } from './data/recording.js';
import { button, el, fill } from './ui/dom.js';
import { helpDialog } from './ui/help.js';
import { assignHues, followSystemTheme, switchTheme } from './ui/theme.js';
import { hideTip } from './ui/tooltip.js';
import { balance } from './views/balance.js';
import { durations } from './views/durations.js';
import { efficiency } from './views/efficiency.js';
import { findings } from './views/findings.js';
import { flame } from './views/flame.js';
import { memory } from './views/memory.js';
import { profile } from './views/profile.js';
import { search } from './views/search.js';
import { tables } from './views/tables.js';
import { timeline } from './views/timeline.js';
import { traffic } from './views/traffic.js';

/**
 * @typedef {object} Pane what a view has built
 * @property {HTMLElement} element
 * @property {(parameters: URLSearchParams) => void} [show]
 * @property {(event: KeyboardEvent) => boolean} [press] whether it had a use for the key
 */
/**
 * @typedef {object} View
 * @property {string} id
 * @property {string} title
 * @property {(recording: Recording) => boolean} applies
 * @property {(recording: Recording) => Pane} build
 */

const VIEWS = [
  findings,
  search,
  timeline,
  flame,
  profile,
  balance,
  durations,
  efficiency,
  traffic,
  memory,
  tables,
];

class Page {
  /** @param {Recording} recording */
  constructor(recording) {
    this.recording = recording;
    this.views = VIEWS.filter((view) => view.applies(recording));
    this.tabs = this.views.map(({ id, title }) => el('a', { href: `#${id}` }, title));
    /** @type {Map<View, Pane>} */
    this.panes = new Map();
    /** @type {Pane | undefined} */
    this.pane = undefined;
    this.main = el('main');
    this.help = helpDialog();

    const { command } = recording.report.run;
    document.title = command ? `${command} · Weft` : 'Weft';
    const header = el(
      'header',
      {},
      el('span', { class: 'brand' }, el('i'), 'Weft'),
      el('nav', { 'aria-label': 'Views' }, this.tabs),
      el('h1', { title: command }, command),
      button('◐', switchTheme, { 'aria-label': 'Light or dark', title: 'Light or dark (T)' }),
      button('?', () => this.help.showModal(), {
        'aria-label': 'Help',
        title: 'Keys and marks (?)',
      }),
    );
    fill(document.body, header, this.main, this.help);
    addEventListener('hashchange', () => this.route());
    addEventListener('keydown', (event) => this.press(event));
    this.route();
  }

  route() {
    const [id, query] = location.hash.slice(1).split('?');
    const view = this.views.find((one) => one.id === id) ?? this.views[0];
    this.tabs.forEach((tab, i) => tab.setAttribute('aria-current', String(this.views[i] === view)));
    hideTip();
    if (this.pane) this.pane.element.hidden = true;
    this.pane = this.panes.get(view) ?? view.build(this.recording);
    this.panes.set(view, this.pane);
    this.pane.element.id = `${view.id}-view`;
    this.pane.element.hidden = false;
    if (!this.pane.element.isConnected) this.main.append(this.pane.element);
    this.pane.show?.(new URLSearchParams(query));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { key, target } = event;
    const isTyping = target instanceof Element && target.matches('input[type=search], select');
    if (isTyping && key === 'Escape' && target instanceof HTMLElement) target.blur();
    if (isTyping || this.help.open || event.ctrlKey || event.metaKey || event.altKey) return;
    const view = /^[1-9]$/.test(key) && this.views[Number(key) - 1];
    if (view) location.hash = view.id;
    else if (key === 't') switchTheme();
    else if (key === '?') this.help.showModal();
    else if (key === '/') this.pane?.element.querySelector('input')?.focus();
    else if (!this.pane?.press?.(event)) return;
    event.preventDefault();
  }
}

async function open() {
  followSystemTheme();
  const data = document.getElementById('data')?.textContent ?? '';
  const recording = new Recording(await unpack(bytesOf(data)));
  const running = recording.rows('functions').filter((row) => row.state === 'running');
  assignHues(running.map((row) => row.name));
  return new Page(recording);
}

open().catch((error) => {
  const advice = 'The file may be damaged, or the browser older than 2023.';
  fill(document.body, el('p', { id: 'status' }, `Cannot open this page: ${error}. ${advice}`));
  throw error;
});
