// Builds elements. Whatever is a string becomes text, and never markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined>} attributes `--x` sets a variable
 * @param {(Child | Child[])[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === false) continue;
    if (name.startsWith('--')) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? '' : String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) if (child) parent.append(child);
  return parent;
}

/**
 * @param {string} text
 * @param {() => void} act
 * @param {Record<string, string>} attributes
 */
export function button(text, act, attributes = {}) {
  const element = el('button', { type: 'button', ...attributes }, text);
  element.addEventListener('click', act);
  return element;
}

/**
 * Buttons of which one is pressed.
 * @template {string} Value
 * @param {string} name
 * @param {Record<Value, string>} options
 * @param {NoInfer<Value>} first
 * @param {(value: Value) => void} act
 */
export function choice(name, options, first, act) {
  const values = /** @type {Value[]} */ (Object.keys(options));
  /** @param {Value} chosen */
  const show = (chosen) =>
    buttons.forEach((one, i) => one.setAttribute('aria-pressed', String(values[i] === chosen)));
  const buttons = values.map((value) =>
    button(options[value], () => {
      show(value);
      act(value);
    }),
  );
  show(first);
  const element = el('div', { class: 'choice', role: 'group', 'aria-label': name }, buttons);
  return Object.assign(element, { show });
}

/**
 * @param {string} name
 * @param {string[]} options
 * @param {(index: number) => void} act
 */
export function menu(name, options, act) {
  const items = options.map((text) => el('option', {}, text));
  const element = el('select', { 'aria-label': name }, items);
  element.addEventListener('change', () => act(element.selectedIndex));
  return element;
}

/**
 * @param {string} name
 * @param {boolean} checked
 * @param {(checked: boolean) => void} act
 */
export function toggle(name, checked, act) {
  const box = el('input', { type: 'checkbox', checked, 'aria-label': name });
  box.addEventListener('change', () => act(box.checked));
  return el('label', { class: 'toggle' }, box, name);
}

/**
 * @param {string} name
 * @param {(text: string) => void} act gets it in lower case
 */
export function searchBox(name, act) {
  const box = el('input', { type: 'search', placeholder: name, 'aria-label': name });
  box.spellcheck = false;
  box.addEventListener('input', () => act(box.value.trim().toLowerCase()));
  return box;
}

/**
 * @param {string} title
 * @param {string} about
 * @param {(Child | Child[])[]} children
 */
export function card(title, about, ...children) {
  const lead = about && el('p', { class: 'about' }, about);
  return el('section', { class: 'card' }, el('h2', {}, title), lead, ...children);
}

/** @param {string} colour the name of one of the styles' colours */
export function swatch(colour) {
  return el('i', { class: 'swatch', '--colour': `var(--${colour})` });
}

/**
 * The address of a view.
 * @param {string} view
 * @param {Record<string, string | number | undefined>} parameters
 */
export function address(view, parameters = {}) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters))
    if (value !== undefined && value !== '') query.set(name, String(value));
  return `#${view}${String(query) && `?${query}`}`;
}

/** @param {[title: string, value: string, note?: string][]} all one with no value is left out */
export function tiles(all) {
  const items = all.map(
    ([title, value, note]) =>
      value &&
      el('div', {}, el('dt', {}, title), el('dd', {}, el('b', {}, value), el('small', {}, note))),
  );
  return el('dl', { class: 'tiles' }, items);
}
