// One asset: where it is, who has held it, and the proof.

import { address, assetPath, get, Problem, withQuery } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { bytes, count, cut, plural } from '../lib/format.js';
import { exactJSON } from '../lib/json.js';
import { modelDiagram } from '../lib/modeldiagram.js';
import { badge, card, code, facts, heading, inset, link, soft, table, time } from '../lib/parts.js';
import { stateBadge, waitsFor } from './assets.js';

/** @import { Asset, AssetEvent, List, Network, Private, ViewMaker } from '../lib/types.js' */
/** @typedef {{event: AssetEvent, after: Asset, before?: Asset}} Step */

const pageSize = 50; // events, or packed assets

/** @type {ViewMaker} */
export function asset({ subject: id, query }) {
  const top = html('div', {}, heading(id, html('a', { href: link('assets') }, 'All assets'))), body = html('div', { class: 'columns lopsided' });
  /** @type {Map<number, Promise<Asset>>} only an erase changes a past version */
  const versions = new Map();
  let shownSeq = -1, shownVersion = 0, shownJSON = '', awaitsPrivate = false;

  /** @param {number} version */
  function asOf(version) {
    const known = versions.get(version) ?? get(assetPath(id), { version });
    versions.set(version, known);
    known.catch(() => versions.delete(version));
    return known;
  }

  /**
   * @param {number} last a version
   * @param {boolean} pruned the node lacks its oldest events
   * @param {number} newest the asset's present version
   * @returns {Promise<Step[]>}
   */
  async function history(last, pruned, newest) {
    const first = Math.max(1, last - pageSize + 1);
    const [since, until] = (await Promise.all([!pruned && asOf(first), unlessPruned(asOf(last))])).map((asset) => (asset ? asset.updated : undefined));
    /** @type {AssetEvent[]} */
    const events = [];
    for (let after = /** @type {string | null} */ (''); after !== null; ) {
      /** @type {List<AssetEvent> | undefined} */
      const page = await unlessPruned(get(`${assetPath(id)}/events`, { since, until, after, limit: 1000 }));
      if (!page) break;
      events.push(...page.items.filter(({ version }) => version >= first && version <= last));
      after = page.next;
    }
    // An erase may also be among new events that are not on this page.
    const added = events.filter(({ version }) => version > shownVersion);
    if (shownVersion && (added.length < newest - shownVersion || added.some(({ op }) => op === 'erase'))) versions.clear();
    return Promise.all(events.map(async (event) =>
      ({ event, after: await asOf(event.version), before: event.version > 1 ? await unlessPruned(asOf(event.version - 1)) : undefined })));
  }

  return {
    parts: [top, body],
    async refresh({ ledger, member }) {
      if (ledger.seq === shownSeq && !awaitsPrivate) return;
      /** @type {Asset} */
      const now = await get(assetPath(id));
      const json = JSON.stringify(now);
      if (json !== shownJSON) {
        show(top, heading(id, [now.type && `${now.type} · `, `${now.closed ? 'last held' : 'held'} by ${actorName(now.holder, now)} `, stateBadge(now)],
          html('a', { class: 'button primary', ...receipt(id) }, 'Download receipt')));
        const steps = await history(Math.min(Number(query.until) || now.version, now.version), Boolean(ledger.pruned_to), now.version);
        /** @type {List<Asset> | undefined} */
        const packed = now.contains ? await get('v1/assets', { parent: id, limit: pageSize }) : undefined;
        /** @type {Network} */
        const { models } = await get('v1/network');
        const model = now.model ? models.find(({ type }) => type === now.type) : undefined;
        const passed = steps.map(({ after }) => after.state).filter((state, i, all) => state !== all[i - 1]);
        show(body, timeline(now, steps), html('div', { class: 'stack' },
          summary(now),
          packed && contents(now, packed.items),
          privateData(now, member),
          model?.initial && card('Process', inset(modelDiagram(model, now.state, passed)),
            model.revision !== now.model && soft(`Revision ${model.revision}; this asset follows ${now.model}`)),
          card('Data', inset(html('pre', { tabindex: 0 }, exactJSON(now, 'data', 2))))));
      }
      [shownSeq, shownVersion, shownJSON] = [ledger.seq, now.version, json];
      awaitsPrivate = [now.private, now.files].some((set) => Object.values(set ?? {}).some(({ missing }) => missing));
    },
  };
}

/**
 * @param {string} id
 * @param {number} [version] of an event; without it, the present state is proven
 */
function receipt(id, version) {
  return { href: address(withQuery(`${assetPath(id)}/receipt`, { version })).href, download: `${id}${version ? `-v${version}` : ''}.receipt.json` };
}

/** @param {Asset} now */
function summary(now) {
  const { location: at } = now;
  return card('Now', facts({
    Holder: actorName(now.holder, now),
    'Packed in': now.parent && assetLink(now.parent),
    Contains: now.contains && plural(now.contains, 'asset'),
    'Waits for': waitsFor(now),
    'Came from': now.origin && `${now.origin.network}, where ${now.origin.holder} held it as ${now.origin.asset}`,
    'Moved to': now.moved_to,
    'Lease ends': now.lease && time(now.lease.expires),
    Location: at && html('a', { href: link('map', '', { lat: at.lat, lon: at.lon, across: 2000 }) }, `${at.lat.toFixed(5)}, ${at.lon.toFixed(5)}`),
    Version: count(now.version),
    Created: time(now.created),
    Proof: [code('waybill verify RECEIPT --genesis '), html('a', { href: address('v1/network/genesis').href, download: 'genesis.json' }, code('genesis.json'))],
  }));
}

/** @param {string} id */
const assetLink = (id) => html('a', { href: link('assets', id) }, id);

/**
 * An actor, with the user behind it if it is an alias that this node can resolve.
 * @param {string} actor
 * @param {Asset | AssetEvent} source
 */
function actorName(actor, { aliases = {} }) {
  return Object.hasOwn(aliases, actor) ? `${aliases[actor]} (${actor})` : actor;
}

/**
 * @param {Asset} now
 * @param {Asset[]} items the first of those inside it that the user may read
 */
function contents({ contains = 0 }, items) {
  return card('Contents', inset(items.flatMap(({ asset }, i) => [i > 0 && ', ', assetLink(asset)])),
    items.length < contains && soft(`${count(items.length)} of ${count(contains)}`));
}

/**
 * @param {Asset} now
 * @param {string} member whose node this is
 */
function privateData(now, member) {
  const rows = [
    ...Object.entries(now.private ?? {}).map(([name, entry]) => ({ name, entry, isFile: false })),
    ...Object.entries(now.files ?? {}).map(([name, entry]) => ({ name, entry, isFile: true })),
  ];

  /** @param {{name: string, entry: Private, isFile: boolean}} row */
  function content({ name, entry, isFile }) {
    if (entry.erased) return badge('erased');
    if (entry.missing) return badge('not fetched yet', 'warn');
    if (entry.value !== undefined) return cut(exactJSON(entry, 'value'), 1000);
    if (!isFile || !entry.readers?.includes(member)) return soft('Not shared with you');
    const { href } = address(`${assetPath(now.asset)}/files/${encodeURIComponent(name)}`);
    return html('a', { href, download: name }, `Download (${bytes(entry.size ?? 0)})`);
  }

  return rows.length > 0 && card('Private values and files', table(rows, [
    ['Name', ({ name }) => name, 'text'],
    ['Content', content, 'text'],
    ['Readers', ({ entry }) => entry.readers?.join(', '), 'text'],
  ]));
}

/**
 * @param {Asset} now
 * @param {Step[]} steps
 */
function timeline(now, steps) {
  const first = steps[0]?.event.version ?? 1, last = steps.at(-1)?.event.version ?? now.version;
  const entries = steps.toReversed().map((step) => {
    const { event, before, after } = step;
    const newState = after.state !== (before?.state ?? ''), newHolder = after.holder !== before?.holder;
    const tone = event.op.endsWith('_expired') || event.op === 'export_failed' ? 'warn' : newState ? 'accent' : newHolder ? 'second' : 'plain';
    const note = event.body.message === undefined ? '' : cut(exactJSON(event.body, 'message'), 200);
    return html('li', { class: tone },
      html('div', {}, describe(step), ' ', newState && badge(after.state, 'accent'), ' ', newHolder && badge(`held by ${actorName(after.holder, after)}`, 'second')),
      html('small', {}, time(event.time)),
      html('small', {}, [event.actor.includes('/') ? actorName(event.actor, event) : 'the ledger', note].filter(Boolean).join(' · ')),
      html('small', {}, html('a', { ...receipt(now.asset, event.version), title: 'Download the receipt of this event' }, `v${event.version}`)));
  });
  return card('Timeline', [
    html('ol', { class: 'timeline' }, entries),
    (first > 1 || last < now.version) && html('div', { class: 'row pager' },
      last < now.version && html('a', { href: link('assets', now.asset) }, 'Latest'),
      first > 1 && html('a', { href: link('assets', now.asset, { until: first - 1 }) }, 'Earlier')),
  ], soft('Newest first'));
}

/** @param {Step} step */
function describe({ event, before, after }) {
  switch (event.op) {
    case 'create': return 'Created';
    case 'update': return after.pending ? `Asked ${after.pending.confirm_by} to confirm ${after.pending.state ?? 'an update'}` : 'Updated';
    case 'offer': return `Offered to ${after.offer?.to.join(', ')}`;
    case 'accept': return 'Accepted';
    case 'decline': return 'Declined';
    case 'withdraw': return 'Withdrawn';
    case 'confirm': return 'Confirmed';
    case 'reassign': return 'Reassigned by an admin';
    case 'export': return `Offered to ${after.export?.to?.join(', ')} in the network ${after.export?.network}`;
    case 'import': return `Arrived from the network ${event.body.network}${after.offer ? `, offered to ${after.offer.to.join(', ')}` : ''}`;
    case 'moved': return `Accepted by ${event.body.holder} in the network ${event.body.network}`;
    case 'export_failed': return `Not taken by the network ${event.body.network}: ${event.body.code}`;
    case 'pack': return `Packed with ${listOf(event.body.assets) || 'assets'}`;
    case 'unpack': return `Unpacked ${listOf(event.body.assets) || 'its contents'}`;
    case 'packed': return `Packed into ${event.body.asset}`;
    case 'unpacked': return `Taken out of ${event.body.asset}`;
    case 'carried': return `Carried along with ${event.body.asset || 'its container'}`;
    case 'erase': return `Erased ${listOf([...Object.keys(event.private ?? {}), ...Object.keys(event.files ?? {})])}`;
    case 'close': return 'Closed';
    case 'lease_expired': return `The lease of ${before?.holder} ran out, so it is on offer again`;
    case 'offer_expired': return 'Nobody accepted in time';
    case 'confirm_expired': return 'Nobody confirmed in time';
    default: return event.op;
  }
}

/** @param {string[]} [names] */
const listOf = (names = []) => cut(names.join(', '), 200);

/**
 * @template T
 * @param {Promise<T>} call
 * @returns {Promise<T | undefined>} undefined if the node no longer has that part of the history
 */
async function unlessPruned(call) {
  try {
    return await call;
  } catch (error) {
    if (error instanceof Problem && error.code === 'pruned') return undefined;
    throw error;
  }
}
