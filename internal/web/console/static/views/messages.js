// Tries topics out, and lists what became of the latest messages.

import { html, show } from '../lib/dom.js';
import { summary } from '../lib/outcomes.js';
import { card, empty, field, heading, input, inset, pager, search, select, table, time } from '../lib/parts.js';
import { eventTable, newest, paced, refusals, sender, topicLink } from '../lib/trail.js';
import { tryOut } from './tryout.js';

/** @import { AuditRecord, Peer, ViewMaker } from '../lib/types.js' */

const pageSize = 25;
const shownRefusals = 10;

/** @type {HTMLElement | undefined} lasts as long as the page, and so does its subscription */
let trial;

/** @type {ViewMaker} */
export function messages({ me, query }) {
  const { topic, client, outcome, after } = query;
  const top = heading('Messages', 'Try a topic out, or find out what became of a message');
  trial ??= tryOut(me);
  if (!me.auditor) {
    return { parts: [top, trial, card('', empty('Only admins and auditors can trace messages', 'Log in as a user who has the role auditor or admin.'))] };
  }
  const results = html('div'), seeksRefusals = !after && outcome !== 'done' && Boolean(topic || client || outcome);
  const filters = inset(search('messages', [
    field('Topic or filter', input('topic', topic, 'site/+/state')),
    field('Client id', input('client', client)),
    field('Outcome', select('outcome', { '': 'Any', done: 'Taken', refused: 'Refused' }, outcome), 'short'),
  ]));
  return {
    parts: [top, trial, card('What became of the latest', [filters, results])],
    refresh: paced(async ({ peers }) => {
      if (results.querySelector('a:hover')) return; // A list that moves under the pointer cannot be picked from.
      const [list, refused] = await Promise.all([
        newest({ action: 'publish,will', replays: 'true', topic, client, outcome, after, limit: pageSize }),
        seeksRefusals ? newest({ ...refusals, topic, client, limit: shownRefusals }) : undefined]);
      if (!list) return show(results, empty('This node keeps no audit trail', 'Set audit.enabled to see what became of messages.'));
      const others = !!refused?.items.length && html('div', { class: 'refusals' }, eventTable(refused.items, true));
      show(results, others,
        list.items.length ? recordTable(list.items, peers) : !others && empty('No message matches', 'Publish one above, and it will be listed here.'),
        pager('messages', query, list.next));
    }),
  };
}

/**
 * @param {AuditRecord[]} records
 * @param {Peer[]} peers
 */
function recordTable(records, peers) {
  return table(records, [
    ['Topic', topicLink, 'text'],
    ['Outcome', (r) => summary(r, peers), 'text'],
    ['From', (r) => [sender(r), r.action === 'will' && ', as its will'], 'text'],
    ['Time', (r) => time(r.time), 'number'],
  ], (r) => r.seq);
}
