// All that the page knows: the report's tables, the tracks, their labels, and the overview scene.
import { Scene } from './scene.js';
import { REST } from './spans.js';
import { BLOCKED, RUNNING, STATES } from './states.js';

/** @typedef {Record<string, any>} Row a row of a table, as in docs/json.md */
/**
 * @typedef {object} Track
 * @property {number} id
 * @property {number} place on the page, from 0
 * @property {number} process
 * @property {number} pid
 * @property {number} [rank]
 * @property {number} [number] of a thread in its process; a task has none
 * @property {string} title
 * @property {string} note
 * @property {boolean} helper an idle thread of a communication runtime's
 */
/**
 * @typedef {object} Label
 * @property {string} name
 * @property {string} title the name, with what tells it from its namesakes
 * @property {string} place
 * @property {number} state
 * @property {'region' | 'task' | 'away' | 'none'} kind
 */

const LABEL_KINDS = 4; // see src/output/view/canvas.h

/** @param {Row} row with `file` and `line`, if they are known */
export function placeOf(row) {
  return row.file ? row.file.split('/').pop() + (row.line ? `:${row.line}` : '') : '';
}

/** @param {Row} row a function, region or construct */
export function titleOf(row) {
  const place = placeOf(row);
  return row.function ? `${row.name} in ${row.function}${place && ` (${place})`}` : row.name;
}

export class Recording {
  /** @param {{head: any, body: Uint8Array}} packet */
  constructor({ head, body }) {
    this.head = head;
    this.body = body;
    /** @type {number} */
    this.tickS = head.tickS;
    /** @type {Record<string, any>} an empty table is absent */
    this.report = head.report;
    /** @type {boolean} whether a server has more detail */
    this.served = head.served;
    this.scene = new Scene(head.scene, body, this.tickS);
    /** @type {Map<number, Label>} */
    this.labels = new Map();
    /** @type {Record<string, Row>} */
    this.labelHeads = head.scene.labels;
    /** @type {Set<string> | undefined} */
    this.names = undefined;
    this.tracks = this.readTracks();
    this.trackOfId = new Map(this.tracks.map((track) => [track.id, track]));
  }

  /**
   * @param {string} name
   * @returns {Row[]}
   */
  rows(name) {
    return this.report[name] ?? [];
  }

  /**
   * What to say of a table that was cut, or ''.
   * @param {string} name
   */
  cutNote(name) {
    const all = this.head.cut[name];
    const kept = this.rows(name).length;
    return all ? `This page has ${kept} of ${all} rows; weft report has them all.` : '';
  }

  /**
   * Such as "rank 3, thread 1".
   * @param {Row} row with `pid`, and `rank` and `number` if it has them
   */
  threadTitle(row) {
    const several = this.report.run.processes > 1;
    const process = row.rank !== undefined ? `rank ${row.rank}` : several ? `pid ${row.pid}` : '';
    if (row.number === undefined) return process || 'other threads';
    if (process && !row.number) return process;
    return `${process && `${process}, `}thread ${row.number}`;
  }

  /** @returns {Track[]} */
  readTracks() {
    const idle = this.rows('threads').filter((row) => row.helper);
    const helpers = new Set(idle.map((row) => `${row.pid} ${row.number}`));
    return this.head.tracks.flatMap((/** @type {Row?} */ row, /** @type {number} */ place) => {
      if (!row) return [];
      const isTask = row.number === undefined;
      const owner = this.report.run.processes > 1 ? this.threadTitle(row) : '';
      return {
        ...row,
        place,
        title: isTask ? row.name : this.threadTitle(row),
        note: isTask ? owner : row.name || row.program,
        helper: helpers.has(`${row.pid} ${row.number}`),
      };
    });
  }

  /**
   * Whether a search of the timeline for this name would find something.
   * @param {string} name
   */
  hasLabel(name) {
    const ids = Object.keys(this.labelHeads);
    this.names ??= new Set(ids.map((id) => this.label(Number(id)).title));
    return this.names.has(name);
  }

  /** @param {number} region */
  regionLabel(region) {
    return this.label(region * LABEL_KINDS);
  }

  /** @param {number} id */
  label(id) {
    let label = this.labels.get(id);
    if (!label) this.labels.set(id, (label = this.readLabel(id)));
    return label;
  }

  /**
   * @param {number} id
   * @returns {Label}
   */
  readLabel(id) {
    const head = this.labelHeads[id];
    /** @type {(name: string, kind: Label['kind'], state?: number) => Label} */
    const plain = (name, kind, state = RUNNING) => ({ name, title: name, place: '', state, kind });
    if (id === REST) return plain('(others)', 'none');
    const number = Math.floor(id / LABEL_KINDS);
    switch (id % LABEL_KINDS) {
      case 1:
        return plain(head.name, 'task');
      case 2:
        return plain(head ? `blocked on ${head.name}` : 'suspended', 'away', BLOCKED);
      case 3:
        return plain(STATES[number].name, 'away', number);
    }
    if (!head) return plain('(outside any function)', 'none');
    const name = head.name || '(no name)';
    const title = head.construct ? titleOf({ ...head, name }) : name;
    const place = head.call || head.construct ? '' : placeOf(head);
    return { name, title, place, state: head.state, kind: 'region' };
  }
}
