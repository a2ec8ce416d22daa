// Finds assets.

import { get } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { count, cut } from '../lib/format.js';
import { badge, card, empty, field, heading, input, inset, link, pager, search, soft, table, time } from '../lib/parts.js';

/** @import { Asset, List, ViewMaker } from '../lib/types.js' */

const pageSize = 50;

/** @type {ViewMaker} */
export function assets({ query }) {
  const { prefix, type, state, holder, data, after } = query;
  const results = html('div');
  let shownSeq = -1;
  return {
    parts: [
      heading('Assets', 'Things whose state and custody every member has agreed on'),
      card('', inset(search('assets', [
        field('Id starts with', input('prefix', prefix, 'order-17')),
        field('Type', input('type', type)),
        field('State', input('state', state)),
        field('Holder', input('holder', holder, 'member/user')),
        field('Data', input('data', data, 'colour=red')),
      ]))),
      results,
    ],
    async refresh({ ledger }) {
      if (ledger.seq === shownSeq) return;
      const [, name, value] = /^([^=]*)=(.*)$/.exec(data ?? '') ?? [];
      if (data && !(name && value)) return show(results, card('', empty('That is not a test of data', 'Write a field and its value, such as colour=red.')));
      /** @type {List<Asset>} */
      const list = await get('v1/assets', { prefix, type, state, holder, after, limit: pageSize, [`data.${name?.trim()}`]: value?.trim() });
      shownSeq = ledger.seq;
      const nothing = Object.keys(query).length
        ? empty('No asset matches', 'Ids, types and states count letter case. Assets that you may not read are left out.')
        : empty('There are no assets yet', 'Create one from a terminal, or by publishing to $asset/ID/create.', 'waybill asset create order-1');
      show(results, card('', [list.items.length ? assetTable(list.items) : nothing, pager('assets', query, list.next)]));
    },
  };
}

/** @param {Asset[]} items */
function assetTable(items) {
  return table(items, [
    ['Asset', (a) => html('a', { href: link('assets', a.asset) }, a.asset), 'text'],
    ['State', stateBadge],
    ['Holder', (a) => a.holder, 'text'],
    ['Waits for', (a) => soft(cut(waitsFor(a), 48))],
    ['Type', (a) => cut(a.type, 32)],
    ['Version', (a) => count(a.version), 'number'],
    ['Updated', (a) => time(a.updated), 'number'],
  ]);
}

/** @param {Asset} asset */
export function stateBadge({ state, closed }) {
  if (closed) return badge(state ? `${cut(state, 32)} · closed` : 'closed');
  return state ? badge(cut(state, 32), 'accent') : badge('open');
}

/** @param {Asset} asset */
export function waitsFor({ offer, pending, export: crossing }) {
  if (crossing) return `${crossing.to?.join(' or ') ?? 'someone'} in ${crossing.network} to accept`;
  if (pending) return `${pending.confirm_by} to confirm`;
  return offer ? `${offer.to.join(' or ')} to accept` : '';
}
