// Fetches downloads for the browser, which would not show why the node refused one.

import { explainFailure, Outage, Problem } from './api.js';
import { html, show } from './dom.js';
import { notice } from './parts.js';

const keepFile = 60_000; // milliseconds that the browser gets to start saving

/**
 * Takes over the links with a download attribute in some parts of a page.
 * @param {...HTMLElement} parts
 * @returns {HTMLElement} says how the last download is going
 */
export function downloads(...parts) {
  const progress = html('div', { class: 'download', role: 'status' });

  /** @param {MouseEvent} event */
  async function start(event) {
    const anchor = /** @type {Element} */ (event.target).closest('a');
    if (!anchor?.download) return;
    event.preventDefault();
    const name = anchor.download;
    show(progress, notice('plain', `Fetching ${name}…`));
    try {
      save(name, await fetchFile(anchor.href));
      show(progress);
    } catch (error) {
      show(progress, notice('bad', `${name} was not downloaded.`, explainFailure(error)));
    }
  }

  for (const part of parts) part.addEventListener('click', start);
  return progress;
}

/** @param {string} href */
async function fetchFile(href) {
  let problem;
  try {
    const response = await fetch(href, { headers: { 'X-Requested-With': 'fetch' }, cache: 'no-store' });
    if (response.ok) return await response.blob();
    problem = await response.json();
  } catch {
    throw new Outage();
  }
  throw new Problem(problem.code, problem.detail);
}

/**
 * @param {string} name
 * @param {Blob} content
 */
function save(name, content) {
  // A file has the media type that its writer chose, and must never open as a page of the console's origin.
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  html('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), keepFile);
}
