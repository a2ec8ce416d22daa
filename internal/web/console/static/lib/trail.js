// Reads the audit trail, and shows its records.

import { find } from './api.js';
import { html } from './dom.js';
import { count, cut, explain, explainDeparture } from './format.js';
import { badge, code, identifier, link, soft, table, time } from './parts.js';

/** @import { Query } from './api.js' */
/** @import { Column } from './parts.js' */
/** @import { AuditRecord, List } from './types.js' */

const restFactor = 4; // how many times as long as a search took the next one waits
const searchedHours = 24;

/** What a client does, other than to publish, that the node can refuse. A will is refused with its login. */
export const refusals = { action: 'connect,subscribe', outcome: 'refused' };

/**
 * The newest records that match, or undefined if the node keeps no trail.
 * @param {Query} query
 * @returns {Promise<List<AuditRecord> | undefined>}
 */
export const newest = (query) => find('v1/audit/records', { ...query, order: 'newest' });

/** The start of the time in which a part of a client id is searched for, which no index of the trail helps with. */
export const searchedSince = () => new Date(Date.now() - searchedHours * 3_600_000).toISOString();

/**
 * Makes a refresh skip its turns while that keeps a slow search from occupying the node.
 * @template {unknown[]} Arguments
 * @param {(...args: Arguments) => Promise<void>} refresh
 */
export function paced(refresh) {
  let due = 0;
  return async (/** @type {Arguments} */ ...args) => {
    const began = performance.now();
    if (began < due) return;
    await refresh(...args);
    due = performance.now() + restFactor * (performance.now() - began);
  };
}

/** @param {string} id */
export const clientLink = (id) => html('a', { href: link('clients', id) }, identifier(cut(id, 120)));

/** @param {string} name a topic or a filter */
export const topicName = (name) => html('code', {}, identifier(cut(name, 160)));

/** @param {AuditRecord} record */
export const topicLink = ({ topic, message }) => (message ? html('a', { href: link('messages', message) }, topicName(topic)) : topicName(topic));

/** @param {AuditRecord} record */
export const sender = ({ client, user, origin }) => (client ? clientLink(client) : soft(origin ?? (user ? identifier(user) : 'this node')));

/** @param {{client: string, user: string}} who */
export const clientAndUser = ({ client, user }) =>
  [client ? clientLink(client) : soft('No client id'), user !== client && html('div', {}, soft(identifier(user || 'anonymous')))];

/**
 * What a client did, or was refused.
 * @param {AuditRecord} record
 */
function event({ client, action, outcome, reason, detail, topic, count: n = 0 }) {
  const why = html('div', {}, soft(detail ?? (outcome === 'refused' ? explain(reason) : '')));
  if (outcome === 'refused') {
    const what = action === 'connect' ? 'Login' : action === 'subscribe' ? 'Subscription' : 'Message';
    return [badge(`${what} refused`, 'bad'), ' ', topic && topicName(topic), n > 1 && ` ${count(n)} times`, why];
  }
  switch (action) {
    case 'connect': return [badge('Connected', 'good')];
    case 'disconnect': return [badge('Left', reason === 'closed' ? 'plain' : 'warn'), ' ', explainDeparture(reason, client), why];
    case 'session_end': return [badge(`${count(n)} discarded`, 'warn'), why];
    default: return [badge(action === 'subscribe' ? 'Subscribed' : 'Unsubscribed'), ' ', topicName(topic)];
  }
}

/**
 * @param {AuditRecord[]} records
 * @param {boolean} withClients
 */
export function eventTable(records, withClients) {
  /** @type {Column<AuditRecord>[]} */
  const columns = [['Event', event, 'text'], ['From', ({ address }) => address && code(address)], ['Time', (r) => time(r.time), 'number']];
  return table(records, withClients ? [['Client', clientAndUser, 'text'], ...columns] : columns, (r) => r.seq);
}
