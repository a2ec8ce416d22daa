// Finds assets.

import { actorName, assetLink, stateBadge, waitsFor } from '../asset/parts.js';
import { get } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { count, cut } from '../lib/format.js';
import { card, empty, field, heading, identifier, input, inset, pager, search, select, soft, table, time } from '../lib/parts.js';

/** @import { Asset, List, ViewMaker } from '../lib/types.js' */

const pageSize = 50;

/** @type {ViewMaker} */
export function assets({ query }) {
  const { prefix, type, state, holder, closed, data, parent, within, after } = query;
  const results = html('div');
  let shownSeq = -1;
  return {
    parts: [
      heading('Assets', 'Things whose state and custody every member has agreed on'),
      card('', inset(search('assets', [
        field('Id starts with', input('prefix', prefix, 'order-17')),
        field('Type', input('type', type)),
        field('State', input('state', state)),
        field('Holder or its member', input('holder', holder, 'acme/ann')),
        field('Open or closed', select('closed', { '': 'Both', false: 'Open', true: 'Closed' }, closed)),
        field('Data', input('data', data, 'colour=red')),
        // These two come from links on other pages, and stay until they are cleared.
        parent && field('Packed in', input('parent', parent)),
        within && field('Inside the fence', input('within', within)),
      ]))),
      results,
    ],
    async refresh({ ledger }) {
      if (ledger.seq === shownSeq) return;
      const [, name, value] = /^([^=]*)=(.*)$/.exec(data ?? '') ?? [];
      if (data && !(name && value)) return show(results, card('', empty('That is not a test of data', 'Write a field and its value, such as colour=red.')));
      /** @type {List<Asset>} */
      const list = await get('v1/assets', { prefix, type, state, holder, closed, parent, within, after, limit: pageSize, [`data.${name?.trim()}`]: value?.trim() });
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
    ['Asset', (a) => assetLink(a.asset), 'text'],
    ['State', stateBadge],
    ['Holder', (a) => identifier(actorName(a.holder, a)), 'text'],
    ['Waits for', (a) => waitsFor(a) && soft(cut(waitsFor(a), 48))],
    ['Type', (a) => cut(a.type, 32)],
    ['Version', (a) => count(a.version), 'number'],
    ['Updated', (a) => time(a.updated), 'number'],
  ], (a) => a.asset);
}
