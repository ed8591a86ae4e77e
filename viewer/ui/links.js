// Links from the other views into the timeline.
import { address, el } from './dom.js';

/**
 * A function's name, which leads to its calls if the timeline has any.
 * @param {import('../data/recording.js').Recording} recording
 * @param {string | undefined} name
 */
export function functionLink(recording, name) {
  if (!name || !recording.hasLabel(name)) return name;
  return el('a', { href: address('timeline', { find: name }) }, name);
}

/**
 * @param {number} begin
 * @param {number} end
 * @param {number | undefined} track
 */
export function intervalAddress(begin, end, track) {
  return address('timeline', { select: `${begin},${end}`, track });
}
