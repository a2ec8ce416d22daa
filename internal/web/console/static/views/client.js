// One client: its session, what it was sent, and when and why it came and left. The audit trail outlasts the session.

import { actionButton } from '../lib/actions.js';
import { find, send } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { bytes, count, explainDeparture, plural } from '../lib/format.js';
import { ofRecipient, outcomeBadge } from '../lib/outcomes.js';
import { badge, card, empty, facts, heading, identifier, link, pager, soft, table, time } from '../lib/parts.js';
import { eventTable, newest, paced, sender, topicLink } from '../lib/trail.js';
import { banButton } from './bans.js';
import { adminsOnly, connection, sessionBadges } from './clients.js';

/** @import { AuditRecord, List, Session, ViewMaker } from '../lib/types.js' */

const shownRecords = 25;
const shownSubscriptions = 200; // on one page

/** @param {string} id */
const clientPath = (id) => `v1/clients/${encodeURIComponent(id)}`;

/** @type {ViewMaker} */
export function client({ me, subject: id, query }) {
  const top = html('div', {}, heading(identifier(id), ''));
  if (!me.auditor) return { parts: [top, adminsOnly('clients')] };
  const present = html('div', { class: 'stack' }), history = html('div'), sent = html('div');
  const refreshTrail = paced(async () => {
    const [events, messages] = await Promise.all([
      newest({ client: id, action: 'connect,disconnect,subscribe,unsubscribe,session_end', after: query.events, limit: shownRecords }),
      newest({ recipient: id, after: query.messages, limit: shownRecords })]);
    show(history, card('History', recordList(events, 'events', (items) => eventTable(items, false)),
      html('a', { href: link('messages', '', { client: id }) }, 'What it published')));
    show(sent, card('Messages to it', recordList(messages, 'messages', (items) => deliveryTable(items, id))));
  });

  /**
   * @param {List<AuditRecord> | undefined} list
   * @param {string} cursor the name of its parameter in the address
   * @param {(items: AuditRecord[]) => HTMLElement} draw
   */
  function recordList(list, cursor, draw) {
    if (!list) return empty('This node keeps no audit trail', 'Set audit.enabled to see what became of clients and messages.');
    return [list.items.length ? draw(list.items) : empty('There are none', 'Or the audit trail no longer reaches back that far.'), pages(cursor, list.next)];
  }

  /**
   * @param {string} cursor
   * @param {string | null} next
   */
  const pages = (cursor, next) => pager('clients', query, next, { subject: id, cursor });

  return {
    parts: [top, html('div', { class: 'stack' }, present, history, sent)],
    async refresh() {
      if (me.admin) {
        /** @type {Session | undefined} */
        const session = await find(clientPath(id));
        const first = Number(query.subscriptions) || 0, end = first + shownSubscriptions;
        show(top, heading(identifier(id), session ? sessionBadges(session) : [badge('No session'), ' It has left, or was never let in.'],
          ...(session ? sessionActions(session) : []), banButton('Ban', { client: id })));
        show(present, session && html('div', { class: 'columns' },
          sessionCard(session),
          card('Subscriptions', [subscriptionTable(session.subscriptions.slice(first, end)), pages('subscriptions', end < session.subscription_count ? String(end) : null)],
            soft(count(session.subscription_count)))));
      }
      await refreshTrail();
    },
  };
}

/** @param {Session} session */
function sessionCard(session) {
  return card('Session', facts({
    User: identifier(session.user || 'anonymous'),
    Connection: session.connected && connection(session),
    Listener: session.listener,
    Left: session.left && [time(session.left), session.left_reason && `. ${explainDeparture(session.left_reason, session.client)}`],
    Queue: `${plural(session.queued, 'message')}, ${bytes(session.queued_bytes)}`,
    Unacknowledged: session.connected && `${count(session.in_flight)} of those`,
  }));
}

/** @param {Session['subscriptions']} subscriptions */
function subscriptionTable(subscriptions) {
  if (subscriptions.length === 0) return empty('It has none', 'So no message is sent to it.');
  return html('div', { class: 'feed', tabindex: 0 },
    table(subscriptions, [['Filter', ({ filter }) => html('code', {}, identifier(filter)), 'text'], ['QoS', ({ qos }) => qos, 'number']]));
}

/**
 * @param {AuditRecord[]} records
 * @param {string} id
 */
function deliveryTable(records, id) {
  /** @param {AuditRecord} record */
  const outcomes = ({ recipients = [] }) => recipients.filter((to) => to.client === id).map(ofRecipient)
    .map((outcome) => html('span', {}, outcomeBadge(outcome), ' ', outcome.tone === 'bad' && soft(outcome.why)));
  return table(records, [
    ['Topic', topicLink, 'text'],
    ['Outcome', outcomes, 'text'],
    ['From', (r) => (r.action === 'replay' ? soft('Stored earlier') : sender(r)), 'text'],
    ['Time', (r) => time(r.time), 'number'],
  ], (r) => r.seq);
}

/** @param {Session} session */
function sessionActions({ client: id, connected }) {
  const path = clientPath(id);
  return [
    connected && actionButton('Kick', () => ({
      title: 'Disconnect this client?', confirm: 'Kick',
      text: [identifier(id), ' is disconnected, and its will is published. It may connect again, and a persistent session stays.'],
      run: () => send('POST', `${path}/kick`).then(() => 'The client was disconnected.'),
    })),
    actionButton('Purge queue', () => ({
      title: 'Empty this queue?', confirm: 'Purge queue', destructive: true,
      text: ['The messages that wait for ', identifier(id), ' are discarded for good. Its connection and subscriptions stay.'],
      run: () => send('POST', `${path}/purge`).then((/** @type {{discarded: number}} */ { discarded }) => `Discarded ${plural(discarded, 'message')}.`),
    })),
    actionButton('End session', () => ({
      title: 'End this session?', confirm: 'End session', destructive: true,
      text: [identifier(id), ' is disconnected, and its subscriptions and queue are discarded for good.'],
      run: () => send('DELETE', path).then(() => 'The session has ended.'),
    })),
  ];
}
