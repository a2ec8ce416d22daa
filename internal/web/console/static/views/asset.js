// One asset, now or at a past version: where it is, who has held it, and the proof.

import { Path, readHistory, refusalCode, stepsPerPage } from '../asset/history.js';
import { actorName, assetLink, placeText, receiptLink, stateBadge, waitsFor } from '../asset/parts.js';
import { timeline } from '../asset/timeline.js';
import { address, assetPath, get, withQuery } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { downloads } from '../lib/download.js';
import { bytes, count, cut, plural } from '../lib/format.js';
import { exactJSON } from '../lib/json.js';
import { modelDiagram } from '../lib/modeldiagram.js';
import { badge, card, code, facts, heading, identifier, inset, link, notice, soft, table, time } from '../lib/parts.js';

/** @import { Asset, List, Model, Private, ViewMaker } from '../lib/types.js' */

const mostContents = 50;

/** @type {ViewMaker} */
export function asset({ subject: id, query }) {
  const top = html('div', { class: 'stack' }, heading(identifier(id), html('a', { href: link('assets') }, 'All assets')));
  const body = html('div', { class: 'columns asset' }), path = new Path();
  /** @type {Model | undefined} a revision never changes */
  let model;
  let shownLedger = '', shownAsset = '', awaitsPrivate = false;

  /** @param {Asset} shown */
  async function process(shown) {
    if (!shown.model) return undefined;
    if (model?.revision !== shown.model) model = /** @type {Model} */ (await get(`v1/models/${encodeURIComponent(shown.type)}`, { revision: shown.model }));
    const changes = model.initial ? await path.upTo(shown) : [];
    return changes.length > 0 && card('Process', inset(modelDiagram(model, changes),
      changes.some(({ gap }) => gap) && html('p', { class: 'soft' }, 'The steps in the history that this node has pruned are not marked.')),
    soft(`Revision ${model.revision}`));
  }

  return {
    parts: [top, downloads(top, body), body],
    async refresh({ ledger, member }) {
      const ledgerKey = `${ledger.seq} ${ledger.pruned_to}`;
      if (ledgerKey === shownLedger && !awaitsPrivate) return;
      const [now, past] = await Promise.all([
        /** @type {Promise<Asset>} */ (get(assetPath(id))),
        query.version ? /** @type {Promise<Asset>} */ (get(assetPath(id), { version: query.version })).catch(refusalCode('pruned')) : undefined,
      ]);
      const shown = typeof past === 'object' ? past : now, isPast = shown.version < now.version;
      const assetKey = JSON.stringify([now, past, ledger.pruned_to]);
      if (assetKey !== shownAsset) {
        const [history, diagram, packed] = await Promise.all([
          readHistory(id, lastListed(now, shown, Number(query.until))), process(shown), !isPast && contents(now),
        ]);
        show(top, headingOf(shown, isPast, !history.eventsForbidden), isPast && versionNotice(shown, now),
          past === 'pruned' && notice('warn', `This node has pruned version ${query.version}.`, 'The present version is shown.'));
        show(body,
          html('div', { class: 'stack' },
            summary(shown, isPast),
            card('Data', inset(html('pre', { tabindex: 0 }, exactJSON(shown, 'data', 2)))),
            packed,
            privateData(shown, isPast, member),
            diagram),
          timeline(now, history, isPast ? shown.version : undefined));
      }
      [shownLedger, shownAsset] = [ledgerKey, assetKey];
      awaitsPrivate = [shown.private, shown.files].some((set) => Object.values(set ?? {}).some(({ missing }) => missing));
    },
  };
}

/**
 * The newest version on the timeline's page: the one that the address names, unless that page lacks a past version that is shown.
 * @param {Asset} now
 * @param {Asset} shown
 * @param {number} until
 */
function lastListed(now, shown, until) {
  const last = Number.isInteger(until) && until > 0 ? Math.min(until, now.version) : now.version;
  return shown === now || (shown.version <= last && shown.version > last - stepsPerPage) ? last : shown.version;
}

/**
 * @param {Asset} shown
 * @param {boolean} isPast
 * @param {boolean} mayReadEvents which the receipt of a past version needs
 */
function headingOf(shown, isPast, mayReadEvents) {
  const { asset: id, type, closed, holder, version } = shown;
  return heading(identifier(id), [type && `${type} · `, `${closed ? 'last held' : 'held'} by ${actorName(holder, shown)} `, stateBadge(shown)],
    (!isPast || mayReadEvents) && html('a', { class: 'button primary', ...receiptLink(id, isPast ? version : undefined) }, 'Download receipt'));
}

/**
 * @param {Asset} shown
 * @param {Asset} now
 */
function versionNotice({ asset: id, version }, now) {
  /** @type {(text: string, to?: number) => HTMLElement} */
  const go = (text, to) => html('a', { href: link('assets', id, { version: to }), 'data-key': text }, text);
  return notice('warn', `This is version ${count(version)} of ${count(now.version)}.`,
    html('span', { class: 'versions' }, version > 1 && go('Previous', version - 1), go('Next', version + 1), go('Present version')));
}

/**
 * @param {Asset} shown
 * @param {boolean} isPast
 */
function summary(shown, isPast) {
  const { location: at, origin } = shown;
  return card(isPast ? 'Then' : 'Now', facts({
    State: stateBadge(shown),
    Holder: identifier(actorName(shown.holder, shown)),
    'Packed in': shown.parent && assetLink(shown.parent),
    Contains: shown.contains ? plural(shown.contains, 'asset') : '',
    'Waits for': waitsFor(shown),
    'Came from': origin && `${origin.network}, where ${origin.holder} held it as ${origin.asset}`,
    'Moved to': shown.moved_to,
    'Lease ends': shown.lease && time(shown.lease.expires),
    Location: at && html('a', { href: link('map', '', { lat: at.lat, lon: at.lon, across: at.level === undefined ? 2000 : 200 }), 'data-key': 'map' }, placeText(at)),
    Version: count(shown.version),
    Updated: time(shown.updated),
    Created: time(shown.created),
    Proof: [code('waybill verify RECEIPT --genesis '), html('a', { href: address('v1/network/genesis').href, download: 'genesis.json' }, code('genesis.json'))],
  }));
}

/** @param {Asset} now */
async function contents({ asset: id, contains }) {
  if (!contains) return undefined;
  /** @type {List<Asset>} */
  const { items } = await get('v1/assets', { parent: id, limit: mostContents });
  return card('Contents', inset(items.flatMap(({ asset }, i) => [i > 0 && ', ', assetLink(asset)])),
    items.length < contains && html('a', { href: link('assets', '', { parent: id }) }, `${count(items.length)} of ${count(contains)}`));
}

/**
 * @param {Asset} shown
 * @param {boolean} isPast
 * @param {string} member whose node this is
 */
function privateData(shown, isPast, member) {
  const rows = [
    ...Object.entries(shown.private ?? {}).map(([name, entry]) => ({ name, entry, isFile: false })),
    ...Object.entries(shown.files ?? {}).map(([name, entry]) => ({ name, entry, isFile: true })),
  ];

  /** @param {{name: string, entry: Private, isFile: boolean}} row */
  function content({ name, entry, isFile }) {
    if (entry.erased) return badge('erased');
    if (entry.missing) return badge('not fetched yet', 'warn');
    if (entry.value !== undefined) return code(cut(exactJSON(entry, 'value'), 1000));
    if (!isFile || !entry.readers?.includes(member)) return soft('Not shared with you');
    const { href } = address(withQuery(`${assetPath(shown.asset)}/files/${encodeURIComponent(name)}`, { version: isPast ? shown.version : undefined }));
    return html('a', { href, download: name }, `Download (${bytes(entry.size ?? 0)})`);
  }

  return rows.length > 0 && card('Private values and files', table(rows, [
    ['Name', ({ name }) => identifier(name), 'text'],
    ['Content', content, 'text'],
    ['Readers', ({ entry }) => entry.readers?.join(', '), 'text'],
  ], ({ name, isFile }) => `${isFile} ${name}`));
}
