// Takes Back and Forward to the place where a view was left. The browser cannot, because a view is empty at first.

import { byId } from './dom.js';

/** @typedef {{top: number, link: string | null | undefined}} Position link is the address of the link that had the focus */

/** @type {Map<number, Position>} by the state of the history's entry */
const positions = new Map();
let entry = enter();

history.scrollRestoration = 'manual';

/** Returns the number of the history's current entry, and gives a new entry one. */
function enter() {
  if (!history.state) history.replaceState(Math.random(), '');
  return Number(history.state);
}

/** Call this when the address has changed, while the old view still shows. It returns the new one's position, if it has one. */
export function navigated() {
  positions.set(entry, { top: scrollY, link: document.activeElement?.getAttribute('href') });
  entry = enter();
  return positions.get(entry);
}

/** @param {Position} position */
export function restore({ top, link }) {
  [...byId('view').querySelectorAll('a')].find((a) => a.getAttribute('href') === link)?.focus({ preventScroll: true });
  scrollTo(0, top);
}
