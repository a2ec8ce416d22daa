// The parts that views are made of.

import { withQuery } from './api.js';
import { html, svg } from './dom.js';
import { clock } from './format.js';

/** @import { Child } from './dom.js' */
/** @import { Query } from './api.js' */
/** @typedef {'good' | 'warn' | 'bad' | 'accent' | 'second' | 'plain'} Tone */

/**
 * The address of a view. All that a view shows follows from it, so it can be shared.
 * @param {string} view
 * @param {string} [subject]
 * @param {Query} [query]
 */
export const link = (view, subject = '', query = {}) => withQuery(`#/${view}${subject && `/${encodeURIComponent(subject)}`}`, query);

/** @param {string} path drawn on a square of 24 */
export const icon = (path) => svg('svg', { class: 'icon', viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: path }));

/**
 * @param {Child} title
 * @param {Child | Child[]} lead
 * @param {...Child} actions
 */
export const heading = (title, lead, ...actions) =>
  html('div', { class: 'heading' }, html('div', {}, html('h1', {}, title), html('p', {}, lead)), html('div', { class: 'row' }, actions));

/**
 * @param {string} title
 * @param {Child | Child[]} body
 * @param {Child} [aside] stands opposite the title
 */
export const card = (title, body, aside) =>
  html('section', { class: 'card', 'aria-label': title || undefined }, title && html('header', {}, html('h2', {}, title), aside), body);

/** @param {...(Child | Child[])} children */
export const inset = (...children) => html('div', { class: 'inset' }, ...children);

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = 'plain') => html('span', { class: `badge ${tone}` }, text);

/** @param {...Child} text */
export const soft = (...text) => html('span', { class: 'soft' }, text);

/** @param {string} text */
export const code = (text) => html('code', {}, text);

/**
 * An id, a name or a topic, with each of its spaces marked, so that two which differ only in those can be told apart.
 * @param {string} text
 */
export const identifier = (text) =>
  html('bdi', {}, text.split(/(\s)/).map((piece, i) => (i % 2 ? html('span', { class: 'space' }, piece) : piece)));

/** @param {string} when */
export const time = (when) => html('time', { datetime: when, title: when }, clock(when));

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const key = (text, tone) => html('span', { class: `key ${tone}` }, text);

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {...Child} text
 */
export const notice = (tone, title, ...text) => html('div', { class: `notice ${tone}` }, html('strong', {}, title), ' ', text);

/**
 * @param {string} title
 * @param {string} advice
 * @param {string} [command]
 */
export const empty = (title, advice, command) =>
  html('div', { class: 'empty' }, html('strong', {}, title), html('p', {}, advice), command && code(command));

/**
 * @param {string} label
 * @param {string} value
 * @param {string} note
 * @param {Tone} [tone]
 */
export const figure = (label, value, note, tone) =>
  html('div', { class: `card figure ${tone ?? ''}` }, html('span', {}, label), html('strong', {}, value), html('span', {}, note));

/** @param {Record<string, Child | Child[]>} rows one without a value is left out */
export const facts = (rows) =>
  inset(html('dl', {}, Object.entries(rows).flatMap(([name, value]) => (value ? [html('dt', {}, name), html('dd', {}, value)] : []))));

/**
 * @template T
 * @typedef {[title: string, cell: (item: T) => Child | Child[], kind?: 'number' | 'text']} Column
 * A column of kind text is one that users fill, and wraps.
 */

/**
 * In a narrow window each row is a block, under its first cell. So put the columns in the order of their importance.
 * @template T
 * @param {T[]} items
 * @param {Column<T>[]} columns
 * @param {(item: T) => string | number} [keyOf] names each item, which a table with links or buttons needs to keep the focus
 */
export function table(items, columns, keyOf) {
  const head = html('tr', {}, columns.map(([title, , kind]) => html('th', { scope: 'col', class: kind }, title)));
  const rows = items.map((item) => html('tr', { 'data-key': keyOf?.(item) },
    columns.map(([title, cell, kind]) => html('td', { class: kind, 'data-title': title || undefined }, cell(item)))));
  return html('div', { class: 'scroll' }, html('table', {}, html('thead', {}, head), html('tbody', {}, rows)));
}

/**
 * Links to the first and the next page of a list.
 * @param {string} view
 * @param {Record<string, string>} query
 * @param {string | null} next
 * @param {{subject?: string, cursor?: string}} [options] cursor is the parameter that says where the page starts
 */
export const pager = (view, query, next, { subject = '', cursor = 'after' } = {}) =>
  Boolean(next || query[cursor]) && html('div', { class: 'row pager' },
    query[cursor] && html('a', { href: link(view, subject, { ...query, [cursor]: '' }) }, 'First page'),
    next && html('a', { href: link(view, subject, { ...query, [cursor]: next }) }, 'Next page'));

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {'whole' | 'short'} [width]
 */
export const field = (label, control, width) => html('label', { class: width }, label, control);

/**
 * @param {string} name
 * @param {string} [value]
 * @param {string} [placeholder]
 */
export const input = (name, value, placeholder) => html('input', { name, value, placeholder, autocomplete: 'off', spellcheck: 'false' });

/**
 * @param {string} name
 * @param {Record<string, string>} options labels by value
 * @param {string} [chosen]
 */
export const select = (name, options, chosen) =>
  html('select', { name }, Object.entries(options).map(([value, label]) => html('option', { value, selected: value === chosen }, label)));

/**
 * @param {string} action the label of its button
 * @param {Child[]} fields
 * @param {(values: Record<string, string>) => void} submit
 */
export function form(action, fields, submit) {
  const element = html('form', {}, fields, html('button', { class: 'primary', name: action }, action));
  element.addEventListener('submit', (event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)])));
  });
  return element;
}

/**
 * A form whose values become the query of a view.
 * @param {string} view
 * @param {Child[]} fields
 */
export const search = (view, fields) =>
  form('Search', fields, (values) => {
    location.hash = link(view, '', Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value.trim()])));
  });
