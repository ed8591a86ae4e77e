// The states of threads and tasks, in the order of src/output/view/canvas.h.

/** `key` names the colour, and with `_s` the field of a report's row. */
export const STATES = [
  { key: 'running', name: 'running' },
  { key: 'sync', name: 'waiting' },
  { key: 'io', name: 'I/O' },
  { key: 'sleep', name: 'asleep' },
  { key: 'idle', name: 'idle' },
  { key: 'overhead', name: 'overhead' },
  { key: 'tool', name: 'Weft' },
  { key: 'ready', name: 'ready' },
  { key: 'blocked', name: 'blocked' },
  { key: 'unknown', name: 'away, cause unknown' },
  { key: 'off', name: 'not measured' },
];

export const THREAD_STATES = STATES.slice(0, 7);
export const RUNNING = 0;
export const BLOCKED = 8;
export const UNKNOWN = 9;
export const OFF = 10;
/** A flag on a state: the task may have been switched unseen. */
export const UNSURE = 16;
