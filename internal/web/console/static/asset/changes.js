// Lists what differs between two versions of an asset.

import { bytes, count } from '../lib/format.js';
import { exactJSON } from '../lib/json.js';
import { actorName, placeText, waitsFor } from './parts.js';

/** @import { Asset, Private } from '../lib/types.js' */
/** @typedef {{name: string, from: string, to: string}} Change from or to is "" where there was or is no value */
/** @typedef {Record<string, (asset: Asset) => string>} Fields */

/** @type {Fields} */
const fields = {
  state: ({ state }) => state,
  holder: (asset) => actorName(asset.holder, asset),
  location: ({ location }) => (location ? placeText(location) : ''),
  'data to confirm': ({ pending }) => (pending?.data === undefined ? '' : exactJSON(pending, 'data')),
};

/** @type {Fields} those that an event's description covers */
const custodyFields = {
  'waits for': waitsFor,
  'packed in': ({ parent = '' }) => parent,
  'assets inside': ({ contains }) => (contains ? count(contains) : ''),
  'moved to': ({ moved_to: network = '' }) => network,
  closed: ({ closed }) => (closed ? 'yes' : ''),
};

/**
 * @param {Asset | undefined} before undefined for a new asset
 * @param {Asset} after
 * @param {boolean} withCustody
 * @returns {Change[]}
 */
export function changesOf(before, after, withCustody) {
  const plain = Object.entries(withCustody ? { ...fields, ...custodyFields } : fields)
    .map(([name, read]) => ({ name, from: before ? read(before) : '', to: read(after) }));
  return [
    ...plain.filter(({ from, to }) => from !== to),
    ...dataChanges(before ?? { data: {} }, after, 'data', ''),
    ...privateChanges(before?.private, after.private, 'private value'),
    ...privateChanges(before?.files, after.files, 'file'),
  ];
}

/**
 * Compares a member of two objects. It descends into objects, and takes any other value whole.
 * @param {Record<string, unknown>} before
 * @param {Record<string, unknown>} after
 * @param {string} key
 * @param {string} path "" for the data itself
 * @returns {Change[]}
 */
function dataChanges(before, after, key, path) {
  const [from = '', to = ''] = [before, after].map((holder) => (Object.hasOwn(holder, key) ? exactJSON(holder, key) : ''));
  const old = before[key], fresh = after[key];
  if (from === to) return [];
  if (!from || !to || !isObject(old) || !isObject(fresh)) return [{ name: path || 'data', from, to }];
  return Object.keys({ ...old, ...fresh }).flatMap((name) => dataChanges(old, fresh, name, path ? `${path}.${name}` : name));
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value);

/**
 * @param {Record<string, Private> | undefined} before
 * @param {Record<string, Private> | undefined} after
 * @param {string} kind
 */
function privateChanges(before, after, kind) {
  const old = new Map(Object.entries(before ?? {}));
  return Object.entries(after ?? {}).filter(([name, { seq }]) => seq !== old.get(name)?.seq).map(([name, entry]) => {
    const previous = old.get(name), from = previous ? contentOf(previous) : '', to = contentOf(entry);
    return { name: `${kind} ${name}`, from: from === to ? '' : from, to };
  });
}

/** @param {Private} entry */
function contentOf(entry) {
  if (entry.erased) return '(erased)';
  if (entry.missing) return '(not fetched yet)';
  if (entry.value !== undefined) return exactJSON(entry, 'value');
  return entry.size === undefined ? '(not shared with you)' : bytes(entry.size);
}
