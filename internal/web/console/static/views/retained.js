// The retained messages of this node.

import { actionButton } from '../lib/actions.js';
import { get, send, withQuery } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { bytes, cut, plural } from '../lib/format.js';
import { badge, card, code, empty, field, heading, input, inset, link, pager, search, soft, table, time } from '../lib/parts.js';
import { topicName } from '../lib/trail.js';
import { adminsOnly } from './clients.js';

/** @import { List, Retained, ViewMaker } from '../lib/types.js' */

const pageSize = 50;
const shownCharacters = 400; // of a payload

/** @type {ViewMaker} */
export function retained({ me, query }) {
  const lead = 'The last value of each topic, which every new subscriber gets';
  if (!me.admin) return { parts: [heading('Retained messages', lead), adminsOnly('retained messages')] };
  const results = html('div');
  return {
    parts: [
      heading('Retained messages', lead, query.topic && deleteButton('Delete all that match', query.topic)),
      card('', inset(search('retained', [field('Topic or filter', input('topic', query.topic, 'site/+/state'))]))),
      results,
    ],
    async refresh() {
      /** @type {List<Retained>} */
      const { items, next } = await get('v1/retained', { topic: query.topic, after: query.after, limit: pageSize });
      const nothing = query.topic
        ? empty('No retained message matches', 'A filter matches whole levels: site/# finds all that is under site.')
        : empty('There are no retained messages', 'Topics that start with $ are listed only for a filter that names them.');
      show(results, card('', [items.length ? messageTable(items) : nothing, pager('retained', query, next)]));
    },
  };
}

/** @param {Retained[]} items */
const messageTable = (items) => table(items, [
  ['Topic', (m) => [html('a', { href: link('messages', m.message_id) }, topicName(m.topic)), ' ', m.origin && badge(m.origin, 'second')], 'text'],
  ['Payload', payload, 'text'],
  ['Size', (m) => bytes(m.size), 'number'],
  ['QoS', (m) => m.qos, 'number'],
  ['Expires', (m) => (m.expires ? time(m.expires) : soft('Never')), 'number'],
  ['', (m) => html('div', { class: 'row actions' }, deleteButton('Delete', m.topic)), 'number'],
], (m) => m.topic);

/** @param {Retained} message */
function payload({ payload: text, payload_base64: binary }) {
  if (binary) return [soft('Base64 '), code(cut(binary, shownCharacters))];
  return text ? code(cut(text, shownCharacters)) : soft('Too large to list, or not yours to read');
}

/**
 * @param {string} label
 * @param {string} filter
 */
const deleteButton = (label, filter) => actionButton(label, () => ({
  title: 'Delete retained messages?', confirm: 'Delete', destructive: true,
  text: ['What is retained on ', topicName(filter), ' is deleted for good. Its subscribers get an empty message.'],
  run: () => send('DELETE', withQuery('v1/retained', { topic: filter }))
    .then((/** @type {{deleted: number}} */ { deleted }) => `Deleted ${plural(deleted, 'retained message')}.`),
}));
