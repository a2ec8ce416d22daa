// Shows the view that the address names, and refreshes it for as long as it is open.

import { explainFailure, get, Outage, Problem } from './lib/api.js';
import { byId, html, show } from './lib/dom.js';
import { navigated, restore } from './lib/history.js';
import { empty, card, icon, notice } from './lib/parts.js';
import { applyTheme } from './lib/theme.js';
import { asset } from './views/asset.js';
import { assets } from './views/assets.js';
import { client } from './views/client.js';
import { clients } from './views/clients.js';
import { entities } from './views/entities.js';
import { warnings } from './views/health.js';
import { loginPage, logOut, takeProviderFailure } from './views/login.js';
import { map } from './views/map.js';
import { messages } from './views/messages.js';
import { network } from './views/network.js';
import { overview } from './views/overview.js';
import { retained } from './views/retained.js';
import { trace } from './views/trace.js';
import { users } from './views/users.js';

/** @import { Position } from './lib/history.js' */
/** @import { LoginState, Me, Reading, Status, View, ViewMaker } from './lib/types.js' */

const interval = 1000; // milliseconds between refreshes
const keptReadings = 120;

/** @type {{path: string, title: string, icon: string, list: ViewMaker, one?: ViewMaker}[]} */
const sections = [
  { path: '', title: 'Overview', icon: 'M3 12h4l3-8 4 16 3-8h4', list: overview },
  { path: 'map', title: 'Map', icon: 'M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14', list: map },
  { path: 'assets', title: 'Assets', icon: 'M12 3l8 4v10l-8 4-8-4V7zM4 7l8 4 8-4M12 11v10', list: assets, one: asset },
  { path: 'entities', title: 'Entities', icon: 'M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z', list: entities },
  { path: 'messages', title: 'Messages', icon: 'M4 5h16v11H10l-5 4v-4H4z', list: messages, one: trace },
  { path: 'retained', title: 'Retained', icon: 'M6 3h12v18l-6-4-6 4z', list: retained },
  { path: 'network', title: 'Network', icon: 'M9 3h6v5H9zM2 16h6v5H2zM16 16h6v5h-6zM12 8v4M5 16v-4h14v4', list: network },
  { path: 'clients', title: 'Clients', icon: 'M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4', list: clients, one: client },
  { path: 'users', title: 'Users', icon: 'M12 3a4 4 0 100 8 4 4 0 000-8M4 21a8 7 0 0116 0', list: users },
];

/** @type {Reading[]} the node's status over the last minutes, oldest first */
const readings = [];
/** @type {Me | undefined} */
let me;
/** @type {(View & {trouble: HTMLElement, position?: Position}) | undefined} */
let view;
let wake = () => {};

/** @param {Position} [position] where the view was left, if the user comes back to it */
function route(position) {
  if (!me) return;
  const [, path = '', subject = '', query = ''] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const section = sections.find((s) => s.path === path), decoded = decode(subject);
  const make = (decoded && section?.one) || section?.list || notFound;
  const focused = document.activeElement?.getAttribute('name'), top = scrollY;
  show(byId('nav'), sections.map((s) => html('a', { href: `#/${s.path}`, 'aria-current': s === section && 'page' }, icon(s.icon), s.title)));
  open(section?.title ?? 'Not found', () => make({ me: /** @type {Me} */ (me), subject: decoded, query: Object.fromEntries(new URLSearchParams(query)) }), position);
  // After a search, the user stays in its form.
  const again = [...byId('view').querySelectorAll('form')].flatMap((form) => [...form.elements]).find((control) => focused && control.getAttribute('name') === focused);
  (again instanceof HTMLElement ? again : byId('view')).focus({ preventScroll: true });
  if (again instanceof HTMLInputElement) again.selectionStart = again.value.length;
  if (view && again) view.position ??= { top, link: undefined };
  else scrollTo(0, 0);
}

/**
 * Replaces the view.
 * @param {string} title
 * @param {() => View} make
 * @param {Position} [position]
 */
function open(title, make, position) {
  view?.close?.();
  view = { ...make(), trouble: html('div', { role: 'alert', hidden: true }), position };
  show(byId('done'));
  document.title = `${title} · Waybill`;
  byId('view').replaceChildren(...view.parts.slice(0, 1), view.trouble, ...view.parts.slice(1));
  wake();
}

/**
 * @param {LoginState} ways
 * @param {string} failure
 */
function askForLogin(ways, failure) {
  open('Log in', () => ({ parts: [loginPage(ways, failure, me && (() => route()))] }));
  byId('view').querySelector('input')?.focus();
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

/**
 * Returns whom the node takes the browser for, or why it refuses it.
 * @returns {Promise<Me | Problem>}
 */
async function identify() {
  try {
    return await get('v1/me');
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (error.code === 'unauthenticated' || error.code === 'forbidden') return error;
    throw new Outage(error.message);
  }
}

/** Shows the first view, or the login page. */
async function start() {
  /** @type {[LoginState, Me | Problem]} */
  const [ways, who] = await Promise.all([get('v1/login'), identify()]);
  const failure = takeProviderFailure();
  if (who instanceof Problem) return askForLogin(ways, failure || (who.code === 'forbidden' ? explainFailure(who) : ''));
  me = who;
  const button = byId('account');
  button.hidden = !ways.user && !ways.password && !ways.oidc;
  button.textContent = ways.user ? 'Log out' : 'Log in';
  button.onclick = () => (ways.user ? logOut().catch(report) : askForLogin(ways, ''));
  route();
  if (failure) askForLogin(ways, failure);
}

/** Reads the node's status, and has the view read what else it needs. */
async function refresh() {
  if (!view) return start();
  if (!me) return; // The audit trail would record each call of the login page as a refusal.
  if (JSON.stringify(await identify()) !== JSON.stringify(me)) {
    // The login has ended or has other roles, or another tab has changed it.
    document.body.hidden = true;
    location.reload();
    return new Promise(() => {});
  }
  /** @type {Status} */
  const status = await get('v1/status');
  const at = performance.now() / 1000;
  if (at - (readings.at(-1)?.at ?? -Infinity) > interval / 2000) readings.push({ at, status });
  readings.splice(0, readings.length - keptReadings);
  const role = me.admin ? ' (admin)' : me.auditor ? ' (auditor)' : '';
  show(byId('who'), html('strong', {}, `${status.member} / ${status.node}`), html('span', {}, (me.user || 'anonymous') + role));
  show(byId('warnings'), warnings(status));
  const shown = view;
  await shown.refresh?.(status, readings);
  if (shown === view && shown.position) restore(shown.position);
  shown.position = undefined;
}

/** @param {unknown} error what the last refresh threw, if anything */
function report(error) {
  byId('outage').hidden = !(error instanceof Outage);
  show(byId('outage-cause'), error instanceof Outage && explainFailure(error));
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
    report(view === shown ? error : undefined);
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, document.hidden ? 10 * interval : interval))]);
  }
}

applyTheme();
byId('skip').addEventListener('click', () => byId('view').focus());
addEventListener('hashchange', () => route(navigated()));
addEventListener('pageshow', ({ persisted }) => persisted && location.reload()); // The login may have changed meanwhile.
addEventListener('acted', () => wake());
document.addEventListener('visibilitychange', () => wake());
run();
