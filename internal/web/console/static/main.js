// Shows the view that the address names, and refreshes it for as long as it is open.

import { get, Outage, Problem } from './lib/api.js';
import { byId, html, show } from './lib/dom.js';
import { empty, card, icon, notice } from './lib/parts.js';
import { asset } from './views/asset.js';
import { assets } from './views/assets.js';
import { clients } from './views/clients.js';
import { entities } from './views/entities.js';
import { map } from './views/map.js';
import { messages } from './views/messages.js';
import { network } from './views/network.js';
import { overview } from './views/overview.js';
import { trace } from './views/trace.js';

/** @import { Me, Reading, Status, View, ViewMaker } from './lib/types.js' */

const interval = 1000; // milliseconds between refreshes
const keptReadings = 120;
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');

/** @type {{path: string, title: string, icon: string, list: ViewMaker, one?: ViewMaker}[]} */
const sections = [
  { path: '', title: 'Overview', icon: 'M3 12h4l3-8 4 16 3-8h4', list: overview },
  { path: 'map', title: 'Map', icon: 'M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14', list: map },
  { path: 'assets', title: 'Assets', icon: 'M12 3l8 4v10l-8 4-8-4V7zM4 7l8 4 8-4M12 11v10', list: assets, one: asset },
  { path: 'entities', title: 'Entities', icon: 'M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z', list: entities },
  { path: 'messages', title: 'Messages', icon: 'M4 5h16v11H10l-5 4v-4H4z', list: messages, one: trace },
  { path: 'network', title: 'Network', icon: 'M9 3h6v5H9zM2 16h6v5H2zM16 16h6v5h-6zM12 8v4M5 16v-4h14v4', list: network },
  { path: 'clients', title: 'Clients', icon: 'M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4', list: clients },
];

/** @type {Reading[]} the node's status over the last minutes, oldest first */
const readings = [];
/** @type {Me | undefined} */
let me;
/** @type {(View & {trouble: HTMLElement}) | undefined} */
let view;
let wake = () => {};

function route() {
  const [, path = '', subject = '', query = ''] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const section = sections.find((s) => s.path === path);
  show(byId('nav'), sections.map((s) => html('a', { href: `#/${s.path}`, 'aria-current': s === section && 'page' }, icon(s.icon), s.title)));
  document.title = `${section?.title ?? 'Not found'} · Waybill`;
  if (!me) return;

  view?.close?.();
  const decoded = decode(subject);
  const make = (decoded && section?.one) || section?.list || notFound;
  view = { ...make({ me, subject: decoded, query: Object.fromEntries(new URLSearchParams(query)) }), trouble: html('div', { role: 'alert', hidden: true }) };
  const focused = document.activeElement?.getAttribute('name');
  byId('view').replaceChildren(...view.parts.slice(0, 1), view.trouble, ...view.parts.slice(1));
  const again = [...byId('view').querySelectorAll('input')].find(({ name }) => name === focused);
  (again ?? byId('view')).focus({ preventScroll: true });
  wake();
}

/** @param {string} text part of an address that someone may have typed, with a bare % */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @type {ViewMaker} */
const notFound = () => ({ parts: [card('', empty('There is no such page', 'Choose a view from the menu.'))] });

/** Reads the node's status, and has the view read what else it needs. */
async function refresh() {
  /** @type {Status} */
  const status = await get('v1/status');
  if (!me) {
    me = /** @type {Me} */ (await get('v1/me'));
    route();
  }
  const at = performance.now() / 1000;
  if (at - (readings.at(-1)?.at ?? -Infinity) > interval / 2000) readings.push({ at, status });
  readings.splice(0, readings.length - keptReadings);
  const role = me.admin ? ' (admin)' : me.auditor ? ' (auditor)' : '';
  show(byId('who'), html('strong', {}, `${status.member} / ${status.node}`), html('span', {}, (me.user || 'anonymous') + role));
  await view?.refresh?.(status, readings);
}

/** @param {unknown} error what the last refresh threw, if anything */
function report(error) {
  byId('outage').hidden = !(error instanceof Outage);
  const problem = error instanceof Problem && notice('bad', error.code === 'not_found' ? 'Not found:' : 'The node refused this:', error.message);
  if (error && !problem && !(error instanceof Outage)) reportError(error);
  if (view) view.trouble.hidden = !problem;
  show(view?.trouble ?? byId('view'), problem);
}

async function run() {
  for (;;) {
    const shown = view;
    const woken = new Promise((resolve) => { wake = () => resolve(undefined); });
    const error = await refresh().catch((cause) => cause);
    if (view === shown) report(error);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * interval : interval))]);
  }
}

/** @param {string | null} theme null follows the system */
function setTheme(theme) {
  const dark = theme ? theme === 'dark' : systemIsDark.matches;
  if (theme) document.documentElement.dataset.theme = theme;
  const button = byId('theme');
  button.title = button.ariaLabel = `Switch to the ${dark ? 'light' : 'dark'} theme`;
  show(button, icon(dark ? 'M12 8a4 4 0 100 8 4 4 0 000-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1 1M18 18l1 1M5 19l1-1M18 6l1-1' : 'M20 14A8 8 0 1110 4a7 7 0 0010 10z'));
  button.onclick = () => {
    localStorage.setItem('theme', dark ? 'light' : 'dark');
    setTheme(localStorage.getItem('theme'));
  };
}

setTheme(localStorage.getItem('theme'));
systemIsDark.addEventListener('change', () => setTheme(localStorage.getItem('theme')));
byId('skip').addEventListener('click', () => byId('view').focus());
addEventListener('hashchange', () => {
  scrollTo(0, 0);
  route();
});
document.addEventListener('visibilitychange', () => wake());
route();
run();
