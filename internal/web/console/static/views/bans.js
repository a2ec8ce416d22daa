// The client ids, users and addresses that this member's nodes keep out.

import { actionButton } from '../lib/actions.js';
import { get, send, withQuery } from '../lib/api.js';
import { html } from '../lib/dom.js';
import { empty, field, identifier, input, pager, select, soft, table, time } from '../lib/parts.js';

/** @import { Ban, List, Tab } from '../lib/types.js' */

const pageSize = 50;
const kinds = { client: 'Client id', user: 'User', address: 'Address or network' };
const hours = { 1: 'An hour', 24: 'A day', 168: 'A week', '': 'Until it is lifted' };

/** @param {Ban} ban */
function subjectOf({ client, user, address = '' }) {
  if (client) return { kind: 'client', name: client };
  return user ? { kind: 'user', name: user } : { kind: 'address', name: address };
}

/**
 * @param {Record<string, string>} query
 * @returns {Tab}
 */
export const bansTab = (query) => ({
  add: banButton('Add ban', {}),
  async read() {
    /** @type {List<Ban>} */
    const { items, next } = await get('v1/bans', { after: query.after, limit: pageSize });
    if (items.length === 0) return empty('Nobody is banned', 'A ban disconnects a client id, a user or an address, and keeps it out.');
    return [table(items.map((ban) => ({ ...ban, ...subjectOf(ban) })), [
      ['Banned', ({ kind, name }) => [soft(`${kind} `), identifier(name)], 'text'],
      ['Until', ({ until }) => (until ? time(until) : soft('No end'))],
      ['Reason', ({ reason }) => reason, 'text'],
      ['', liftButton, 'number'],
    ], ({ kind, name }) => `${kind} ${name}`), pager('users', query, next, { subject: 'bans' })];
  },
});

/** @param {{kind: string, name: string}} subject */
const liftButton = ({ kind, name }) => html('div', { class: 'row actions' }, actionButton('Lift', () => ({
  title: 'Lift this ban?', confirm: 'Lift', text: [`The ${kind} `, identifier(name), ' may connect again.'],
  run: () => send('DELETE', withQuery('v1/bans', { [kind]: name })).then(() => `Lifted the ban of the ${kind} ${name}.`),
})));

/**
 * @param {string} label
 * @param {Ban} whom fills the dialog in
 */
export function banButton(label, whom) {
  const given = subjectOf(whom);
  return actionButton(label, () => ({
    title: 'Add a ban', confirm: 'Ban', destructive: true,
    text: 'A ban disconnects whom it covers, and refuses them on all of this member’s nodes. Their persistent sessions stay.',
    fields: [
      field('Ban the', select('kind', kinds, given.name ? given.kind : 'client'), 'short'),
      field('Name or address', html('input', { name: 'name', value: given.name, required: true, autocomplete: 'off' })),
      field('Reason', input('reason'), 'whole'),
      field('For', select('hours', hours, '')),
    ],
    async run({ kind = '', name = '', reason, hours: length }) {
      const until = length ? new Date(Date.now() + Number(length) * 3_600_000) : undefined;
      await send('POST', 'v1/bans', { [kind]: name === given.name ? name : name.trim(), reason, until });
      return `Banned the ${kind} ${name}.`;
    },
  }));
}
