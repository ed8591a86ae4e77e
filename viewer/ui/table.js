// A sortable table, and the kinds of column that the report's rows need.
import { THREAD_STATES } from '../data/states.js';
import { button, el, fill, swatch } from './dom.js';
import { withTip } from './tooltip.js';
import { bytes, count, mark, percent, seconds } from './words.js';

/** @typedef {import('../data/recording.js').Row} Row */
/** @typedef {import('./dom.js').Child} Child */
/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => number | string | undefined} value to sort by
 * @property {(row: Row) => Child | Child[]} [show]
 * @property {'name' | 'text' | 'number' | 'meter'} kind
 */

const PAGE_ROWS = 100;

/**
 * How a figure stands to the truth, from the fields beside it.
 * @param {Row} row
 * @param {string} key
 * @param {string} [flag] a field that is false if the figure is not exact
 * @returns {{accuracy: string, error?: number}}
 */
export function verdictOf(row, key, flag) {
  const stem = key.replace(/_s$/, '');
  const error = row[`${stem}_error_s`] ?? row[`${stem}_error`];
  const isExact = row[flag ?? `${stem}_exact`] ?? row.exact ?? !error;
  const guess = isExact ? 'exact' : error ? 'estimate' : 'at_least';
  return { accuracy: row[`${stem}_accuracy`] ?? guess, error };
}

/**
 * A figure with its mark, and its error.
 * @param {Row} row
 * @param {string} key
 * @param {(value: number) => string} word
 * @param {string} [flag]
 */
export function figure(row, key, word, flag) {
  const { accuracy, error } = verdictOf(row, key, flag);
  return (
    mark(accuracy) + word(row[key]) + (accuracy === 'estimate' && error ? ` ± ${word(error)}` : '')
  );
}

/**
 * @param {(value: number) => string} word
 * @returns {(title: string, key: string, flag?: string) => Column}
 */
function figures(word) {
  return (title, key, flag) => ({
    title,
    kind: 'number',
    value: (row) => row[key],
    show(row) {
      if (row[key] === undefined) return '';
      const { accuracy } = verdictOf(row, key, flag);
      if (accuracy === 'exact') return word(row[key]);
      const hint = figure(row, key, word, flag);
      return el('span', { class: 'inexact', title: hint }, mark(accuracy) + word(row[key]));
    },
  });
}

export const timeColumn = figures(seconds);
export const countColumn = figures(count);
export const bytesColumn = figures(bytes);
export const percentColumn = figures(percent);

/**
 * @param {string} title
 * @param {(row: Row) => string | undefined} value
 * @param {Column['kind']} kind a name gets the room that is left over
 * @returns {Column}
 */
export function textColumn(title, value, kind = 'text') {
  return { title, value, kind };
}

/**
 * @param {number} share of its room
 * @param {string} shade
 */
export function bar(share, shade, isExact = true) {
  const part = { '--share': share || 0, '--colour': `var(--${shade})` };
  return el('span', { class: 'bar' }, el('i', { ...part, class: !isExact && 'hatched' }));
}

/**
 * @param {Row} row with a time for each state
 * @param {number} whole the time that fills the room
 * @param {string} title
 */
export function statesBar(row, whole, title) {
  const states = THREAD_STATES.filter(({ key }) => row[`${key}_s`] > 0);
  const isExact = row.states_exact !== false;
  const parts = states.map(({ key }) =>
    el('i', {
      '--share': row[`${key}_s`] / whole,
      '--colour': `var(--${key})`,
      class: !isExact && 'hatched',
    }),
  );
  return withTip(el('span', { class: 'bar' }, parts), () => statesTip(row, title));
}

/**
 * @param {Row} row
 * @param {string} title
 * @returns {import('./tooltip.js').Tip}
 */
export function statesTip(row, title) {
  const about = row.states_exact === false ? '~' : '';
  const states = THREAD_STATES.filter(({ key }) => row[`${key}_s`] > 0);
  return {
    title,
    facts: states.map(({ key, name }) => [name, about + seconds(row[`${key}_s`]), key]),
  };
}

/** @param {{key: string, name: string}[]} states */
export function legend(states) {
  const items = states.map(({ key, name }) => el('span', {}, swatch(key), name));
  return el('div', { class: 'legend' }, items);
}

export class Table {
  /**
   * @param {Column[]} columns those that no row has a value for are left out
   * @param {Row[]} rows
   * @param {{sortBy?: string, pageRows?: number}} options
   */
  constructor(columns, rows, { sortBy, pageRows = PAGE_ROWS } = {}) {
    this.columns = columns.filter((column) => rows.some((row) => (column.value(row) ?? '') !== ''));
    this.rows = rows;
    this.shown = pageRows;
    this.order = this.columns.find((column) => column.title === sortBy);
    this.descending = true;
    this.headings = this.columns.map((column) => {
      const sort = button(column.title, () => this.sortBy(column));
      return el('th', { scope: 'col', class: column.kind }, sort);
    });
    this.body = el('tbody');
    this.more = button(
      '',
      () => {
        this.shown += PAGE_ROWS;
        this.render();
      },
      { class: 'more' },
    );
    const head = el('thead', {}, el('tr', {}, this.headings));
    this.element = el('div', { class: 'table' }, el('table', {}, head, this.body), this.more);
    this.render();
  }

  /** @param {Column} column */
  sortBy(column) {
    const isText = column.kind === 'name' || column.kind === 'text';
    this.descending = column === this.order ? !this.descending : !isText;
    this.order = column;
    this.render();
  }

  /** @param {Row[]} rows */
  setRows(rows) {
    this.rows = rows;
    this.render();
  }

  sorted() {
    const { order } = this;
    if (!order) return this.rows;
    const { compare } = new Intl.Collator('en', { numeric: true });
    return [...this.rows].sort((left, right) => {
      const [a, b] = [order.value(left), order.value(right)];
      if (a === undefined || b === undefined)
        return Number(a === undefined) - Number(b === undefined);
      const difference = typeof a === 'string' ? compare(a, String(b)) : a - Number(b);
      return this.descending ? -difference : difference;
    });
  }

  render() {
    const direction = this.descending ? 'descending' : 'ascending';
    this.headings.forEach((heading, i) =>
      heading.setAttribute('aria-sort', this.columns[i] === this.order ? direction : 'none'),
    );
    /** @type {(column: Column, row: Row) => HTMLElement} */
    const cell = ({ kind, value, show }, row) => {
      const text = String(value(row) ?? '');
      const title = (kind === 'name' || kind === 'text') && text;
      return el('td', { class: kind, title }, show ? show(row) : text);
    };
    const rows = this.sorted().slice(0, this.shown);
    fill(
      this.body,
      rows.map((row) =>
        el(
          'tr',
          {},
          this.columns.map((column) => cell(column, row)),
        ),
      ),
    );
    this.more.hidden = rows.length === this.rows.length;
    this.more.textContent = `Show more (${count(this.rows.length - rows.length)} left)`;
  }
}
