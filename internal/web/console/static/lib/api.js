// Calls the node's HTTP API, with the cookie of the page's login.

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

/** The node cannot be reached or, if there is a message, has said why it does not serve. */
export class Outage extends Error {}

/** The page itself refuses what the user has entered. */
export class InputError extends Error {}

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
 * Returns the body of the answer as JSON, or undefined if it has none.
 * @param {string} path
 * @param {RequestInit} [request]
 */
async function call(path, request) {
  let response, body;
  try {
    // The header keeps the browser from answering a 401 with a password dialog of its own.
    response = await fetch(address(path), { ...request, headers: { 'X-Requested-With': 'fetch' }, cache: 'no-store', signal: AbortSignal.timeout(patience) });
    body = response.status === 204 ? undefined : parseJSON(await response.text());
  } catch {
    throw new Outage();
  }
  if (!response.ok) throw new Problem(body.code, body.detail);
  return body;
}

/**
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<T>}
 */
export const get = (path, query = {}) => call(withQuery(path, query));

/**
 * Like get, but returns undefined if the node has no such thing.
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<T | undefined>}
 */
export async function find(path, query) {
  try {
    return await get(path, query);
  } catch (error) {
    if (error instanceof Problem && error.code === 'not_found') return undefined;
    throw error;
  }
}

/**
 * @template T
 * @param {'POST' | 'PUT' | 'DELETE'} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T>}
 */
export const send = (method, path, body) => call(path, { method, body: JSON.stringify(body) });

/**
 * Says why a call failed. Any other error is a fault of the page, and is thrown on.
 * @param {unknown} error
 */
export function explainFailure(error) {
  if (error instanceof InputError) return error.message;
  if (error instanceof Outage) return error.message ? `The node is unavailable: ${error.message}.` : 'The node does not answer.';
  if (error instanceof Problem) return `The node said: ${error.message}`;
  throw error;
}

/** @param {string} id */
export const assetPath = (id) => `v1/assets/${encodeURIComponent(id)}`;
