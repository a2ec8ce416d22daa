// The sessions of this node, with their subscriptions and queues.

import { get } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { bytes, count, cut } from '../lib/format.js';
import { badge, card, code, empty, field, heading, input, inset, link, pager, search, soft, table, time } from '../lib/parts.js';

/** @import { List, Session, ViewMaker } from '../lib/types.js' */

const pageSize = 50;
const shownFilters = 3; // for each client, unless only one is listed

/** @type {ViewMaker} */
export function clients({ me, query }) {
  const top = heading('Clients', 'Sessions on this node, connected or away');
  if (!me.admin) return { parts: [top, card('', empty('Only admins see the clients', 'Log in as a user who is named in auth.admins.'))] };
  const results = html('div');
  return {
    parts: [top, card('', inset(search('clients', [field('Client id starts with', input('prefix', query.prefix))]))), results],
    async refresh({ listeners }) {
      /** @type {List<Session>} */
      const { items, next } = await get('v1/clients', { prefix: query.prefix, after: query.after, limit: pageSize });
      const nothing = query.prefix
        ? empty('No client matches', 'A client with a clean session is listed only while it is connected.')
        : empty('No client is connected', `Point any MQTT client at ${listeners[0]?.address}.`);
      show(results, card('', [items.length ? sessionTable(items) : nothing, pager('clients', query, next)]));
    },
  };
}

/** @param {Session[]} items */
function sessionTable(items) {
  return table(items, [
    ['Client', (s) => [html('a', { href: link('messages', '', { client: s.client }), title: 'Its messages' }, cut(s.client, 120)), s.user !== s.client && html('div', {}, soft(s.user || 'anonymous'))], 'text'],
    ['Connection', (s) => [
      s.connected ? badge('Connected', 'good') : badge('Away', 'warn'), ' ', s.persistent && badge('Persistent'),
      html('div', {}, s.left ? soft('since ', time(s.left)) : soft(`MQTT ${s.protocol} from ${s.remote}`))]],
    ['Subscriptions', (s) => subscriptions(s, items.length === 1 ? Infinity : shownFilters), 'text'],
    ['In flight', (s) => count(s.in_flight), 'number'],
    ['Queued', (s) => [count(s.queued), s.queued > 0 && html('div', {}, soft(bytes(s.queued_bytes)))], 'number'],
  ]);
}

/**
 * @param {Session} session
 * @param {number} most
 */
function subscriptions({ client, subscriptions, subscription_count }, most) {
  const shown = subscriptions.slice(0, most), more = subscription_count - shown.length;
  return [
    ...shown.map(({ filter, qos }) => html('div', {}, code(cut(filter, 160)), soft(` QoS\u00a0${qos}`))),
    more > 0 && html('a', { href: link('clients', '', { prefix: client }) }, `and ${count(more)} more`),
    subscription_count === 0 && soft('None'),
  ];
}
