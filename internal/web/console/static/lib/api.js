// Calls the node's HTTP API, with the login that the browser gave for this page.

import { parseJSON } from './json.js';

/** A call that the node refused. Any other error means that it did not answer. */
export class Problem extends Error {
  /**
   * @param {string} code
   * @param {string} detail
   */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/** The node cannot be reached, or is stopping. */
export class Outage extends Error {}

const patience = 15_000; // milliseconds

/** @typedef {Record<string, string | number | null | undefined>} Query */

/**
 * @param {string} path
 * @param {Query} query its empty values are left out
 */
export function withQuery(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value || value === 0 ? [[name, String(value)]] : []));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/**
 * The address of a path, also when a proxy serves the node under a prefix.
 * @param {string} path
 */
export function address(path) {
  const url = new URL(path, location.href);
  url.username = url.password = '';
  return url;
}

/**
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<T>}
 */
export async function get(path, query = {}) {
  let response, body;
  try {
    response = await fetch(address(withQuery(path, query)), { signal: AbortSignal.timeout(patience) });
    body = parseJSON(await response.text());
  } catch {
    throw new Outage();
  }
  if (!response.ok) throw new Problem(body.code, body.detail);
  return body;
}

/** @param {string} id */
export const assetPath = (id) => `v1/assets/${encodeURIComponent(id)}`;
