// Reads an asset's past: a page of its versions with their events, and all the states that it has been in.

import { assetPath, get, Problem } from '../lib/api.js';

/** @import { Asset, AssetEvent, List } from '../lib/types.js' */

/**
 * @typedef {{after: Asset, before?: Asset, event?: AssetEvent}} Step one version; what is pruned or forbidden is missing
 * @typedef {{version: number, state: string, gap?: boolean}} StateChange gap says that the version before it is pruned
 *
 * @typedef {object} History
 * @property {Step[]} steps oldest first
 * @property {number} first the first version that was asked for
 * @property {number} last
 * @property {boolean} eventsForbidden
 */

export const stepsPerPage = 50;

/**
 * Reads the page of steps that ends with a version.
 * @param {string} id
 * @param {number} last
 * @returns {Promise<History>}
 */
export async function readHistory(id, last) {
  const first = Math.max(1, last - stepsPerPage + 1);
  const [versions, events] = await Promise.all([
    /** @type {Promise<Asset[]>} */ (readRange(`${assetPath(id)}/versions`, 'after', Math.max(1, first - 1), last)),
    /** @type {Promise<AssetEvent[]>} */ (readRange(`${assetPath(id)}/events`, 'after_version', first, last)).catch(refusalCode('forbidden', 'pruned')),
  ]);
  const steps = versions.map((after, i) =>
    ({ after, before: versions[i - 1], event: Array.isArray(events) ? events.find(({ version }) => version === after.version) : undefined }));
  return { steps: steps.filter(({ after }) => after.version >= first), first, last, eventsForbidden: events === 'forbidden' };
}

/**
 * Reads those items of a list that belong to a range of versions. Large ones take several pages.
 * @template {{version: number}} T
 * @param {string} path
 * @param {string} cursor the parameter that takes the version to start after
 * @param {number} first
 * @param {number} last
 * @returns {Promise<T[]>}
 */
async function readRange(path, cursor, first, last) {
  /** @type {List<T>} */
  const { items, next } = await get(path, { [cursor]: first - 1, limit: last - first + 1 });
  const reached = items.at(-1)?.version ?? last;
  /** @type {T[]} */
  const rest = next && reached < last ? await readRange(path, cursor, reached + 1, last) : [];
  return [...items.filter(({ version }) => version <= last), ...rest];
}

/**
 * Makes a handler of errors that returns the code of the refusals that are expected, and throws any other error.
 * @template {string} Code
 * @param {...Code} codes
 * @returns {(error: unknown) => Code}
 */
export const refusalCode = (...codes) => (error) => {
  const code = codes.find((expected) => error instanceof Problem && error.code === expected);
  if (!code) throw error;
  return code;
};

/** The states that an asset has been in. Each read asks only for the versions that are new. */
export class Path {
  /** @type {StateChange[]} */
  #changes = [];
  #readTo = 0;

  /** @param {Asset} asset at the version up to which the path is wanted */
  async upTo({ asset: id, version }) {
    while (this.#readTo < version) {
      /** @type {List<StateChange>} */
      const { items, next } = await get(`${assetPath(id)}/states`, { after: this.#readTo, limit: 1000 });
      this.#changes.push(...items);
      this.#readTo = next ? Number(next) : Math.max(version, items.at(-1)?.version ?? 0);
    }
    return this.#changes.filter((change) => change.version <= version);
  }
}
