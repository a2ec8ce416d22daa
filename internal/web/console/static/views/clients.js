// The sessions of this node, and the clients that it has lately refused or lost.

import { get } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { bytes, count, explainDeparture } from '../lib/format.js';
import { badge, card, empty, field, heading, input, inset, link, pager, search, soft, table, time } from '../lib/parts.js';
import { clientAndUser, eventTable, newest, paced, refusals, searchedSince, topicName } from '../lib/trail.js';

/** @import { AuditRecord, List, Session, ViewMaker } from '../lib/types.js' */

const pageSize = 50;
const shownFilters = 3; // for each client
const shownEvents = 10; // of each kind
const readEvents = 500;

/** @type {ViewMaker} */
export function clients({ me, query }) {
  const top = heading('Clients', 'Sessions on this node, connected or away');
  if (!me.admin) return { parts: [top, adminsOnly('clients')] };
  const sessions = html('div'), lately = html('div', { class: 'stack' });
  const refreshLately = paced(async () => {
    const terms = { search: query.search, since: searchedSince(), limit: readEvents };
    const [refused, left] = await Promise.all([newest({ ...terms, ...refusals }), newest({ ...terms, action: 'disconnect' })]);
    show(lately, latelyCard('Refused', refused), latelyCard('Left', left));
  });
  return {
    parts: [top, card('', inset(search('clients', [field('Client id or user contains', input('search', query.search))]))), html('div', { class: 'stack' }, sessions, lately)],
    async refresh({ listeners }) {
      /** @type {List<Session>} */
      const { items, next } = await get('v1/clients', { prefix: query.prefix, search: query.search, after: query.after, limit: pageSize });
      const nothing = query.search || query.prefix
        ? empty('No session matches', 'A clean session ends with its connection.')
        : empty('No client is connected', `Point any MQTT client at ${listeners[0]?.address}.`);
      show(sessions, card('', [items.length ? sessionTable(items) : nothing, pager('clients', query, next)]));
      await refreshLately();
    },
  };
}

/** @param {string} things */
export const adminsOnly = (things) => card('', empty(`Only admins see the ${things}`, 'Log in as a user who has the role admin, or is named in auth.admins.'));

/** @param {Session} session */
export const sessionBadges = ({ connected, persistent }) => [connected ? badge('Connected', 'good') : badge('Away', 'warn'), ' ', persistent && badge('Persistent')];

/** @param {Session} session whose protocol is a version of MQTT, or a name such as CoAP or webhook */
export const connection = ({ protocol = '', remote }) => protocol.replace(/^\d/, 'MQTT $&') + (remote ? ` from ${remote}` : '');

/**
 * One client that keeps trying must not push the others out of the list.
 * @param {string} title
 * @param {List<AuditRecord> | undefined} list
 */
function latelyCard(title, list) {
  const latest = [...Map.groupBy(list?.items ?? [], ({ client, action }) => `${action} ${client}`).values()].flatMap((alike) => alike.slice(0, 1));
  return latest.length > 0 && card(title, eventTable(latest.slice(0, shownEvents), true), soft('The latest of each client'));
}

/** @param {Session[]} items */
function sessionTable(items) {
  return table(items, [
    ['Client', clientAndUser, 'text'],
    ['Connection', (s) => [...sessionBadges(s),
      html('div', {}, s.left ? soft('since ', time(s.left), s.left_reason && `. ${explainDeparture(s.left_reason, s.client)}`) : soft(connection(s)))], 'text'],
    ['Queued', (s) => [count(s.queued), s.queued > 0 && soft(` (${bytes(s.queued_bytes)})`)], 'number'],
    ['In flight', (s) => count(s.in_flight), 'number'],
    ['Subscriptions', subscriptions, 'text'],
  ], (s) => s.client);
}

/** @param {Session} session */
function subscriptions({ client, subscriptions, subscription_count }) {
  const shown = subscriptions.slice(0, shownFilters), more = subscription_count - shown.length;
  return [
    ...shown.map(({ filter, qos }) => html('div', {}, topicName(filter), soft(` QoS\u00a0${qos}`))),
    more > 0 && html('a', { href: link('clients', client) }, `and ${count(more)} more`),
    subscription_count === 0 && soft('None'),
  ];
}
