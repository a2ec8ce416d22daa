// Tries topics out, and lists what became of the latest messages.

import { get } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { count, cut, plural } from '../lib/format.js';
import { badge, card, code, empty, field, heading, input, inset, link, pager, search, select, soft, table, time } from '../lib/parts.js';
import { tryOut } from './tryout.js';

/** @import { AuditRecord, List, ViewMaker } from '../lib/types.js' */

const pageSize = 25;

/** @type {ViewMaker} */
export function messages({ me, query }) {
  const { topic, client, outcome, after } = query;
  const trial = tryOut(me), results = html('div');
  const filters = inset(search('messages', [
    field('Topic or filter', input('topic', topic, 'site/+/state')),
    field('Client id', input('client', client)),
    field('Outcome', select('outcome', { '': 'Any', done: 'Taken', refused: 'Refused' }, outcome), 'short'),
  ]));
  return {
    parts: [
      heading('Messages', 'Try a topic out, or find out what became of a message'),
      trial.element,
      card('What became of the latest', me.auditor
        ? [filters, results]
        : empty('Only admins and auditors can trace messages', 'Log in as a user who is named in auth.auditors or auth.admins.')),
    ],
    async refresh() {
      trial.refresh();
      // A list that moves under the pointer, or the focus, cannot be picked from.
      if (!me.auditor || results.matches(':hover, :focus-within')) return;
      /** @type {List<AuditRecord>} */
      const { items, next } = await get('v1/audit/records', { action: 'publish', order: 'newest', topic, client, outcome, after, limit: pageSize });
      show(results, items.length ? recordTable(items) : empty('No message matches', 'Publish one above, and it will be listed here.'), pager('messages', query, next));
    },
    close: trial.close,
  };
}

/** @param {AuditRecord[]} records */
function recordTable(records) {
  return table(records, [
    ['Topic', (r) => (r.message ? html('a', { href: link('messages', r.message) }, code(cut(r.topic, 160))) : code(cut(r.topic, 160))), 'text'],
    ['Outcome', outcomeOf],
    ['From', (r) => (r.client ? cut(r.client, 80) : soft(r.origin ?? 'this node')), 'text'],
    ['Time', (r) => time(r.time), 'number'],
  ]);
}

/** @param {AuditRecord} record */
function outcomeOf({ outcome, reason, recipients = [], peers = [] }) {
  if (outcome === 'refused') return badge(`Refused: ${reason}`, 'bad');
  const dropped = recipients.filter((r) => r.outcome === 'dropped').length, queued = recipients.filter((r) => r.outcome === 'queued').length;
  const reached = recipients.length - dropped - queued, forwarded = peers.filter((peer) => !peer.reason).length;
  const badges = [
    reached > 0 && badge(plural(reached, 'subscriber'), 'good'),
    forwarded > 0 && badge(plural(forwarded, 'peer'), 'second'),
    queued > 0 && badge(`${count(queued)} queued`),
    dropped > 0 && badge(`${count(dropped)} dropped`, 'warn'),
  ].filter(Boolean);
  return badges.length ? badges.flatMap((b) => [b, ' ']) : badge(reason ? reason.replaceAll('_', ' ') : 'Taken', reason ? 'warn' : 'plain');
}
