// One asset: where it is, who has held it, and the proof.

import { address, assetPath, get, Problem, withQuery } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { count, cut } from '../lib/format.js';
import { modelDiagram } from '../lib/modeldiagram.js';
import { badge, card, code, facts, heading, inset, link, soft, time } from '../lib/parts.js';
import { stateBadge, waitsFor } from './assets.js';

/** @import { Asset, AssetEvent, List, Network, ViewMaker } from '../lib/types.js' */
/** @typedef {{event: AssetEvent, after: Asset, before?: Asset}} Step */

const pageSize = 50; // events

/** @type {ViewMaker} */
export function asset({ subject: id, query }) {
  const top = html('div', {}, heading(id, html('a', { href: link('assets') }, 'All assets'))), body = html('div', { class: 'columns lopsided' });
  /** @type {Map<number, Promise<Asset>>} a past version never changes */
  const versions = new Map();
  let shownSeq = -1, shownVersion = 0;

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
   * @returns {Promise<Step[]>}
   */
  async function history(last, pruned) {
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
    return Promise.all(events.map(async (event) =>
      ({ event, after: await asOf(event.version), before: event.version > 1 ? await unlessPruned(asOf(event.version - 1)) : undefined })));
  }

  return {
    parts: [top, body],
    async refresh({ ledger }) {
      if (ledger.seq === shownSeq) return;
      /** @type {Asset} */
      const now = await get(assetPath(id));
      if (now.version !== shownVersion) {
        show(top, heading(id, [now.type && `${now.type} · `, `${now.closed ? 'last held' : 'held'} by ${now.holder} `, stateBadge(now)],
          html('a', { class: 'button primary', ...receipt(id) }, 'Download receipt')));
        const steps = await history(Math.min(Number(query.until) || now.version, now.version), Boolean(ledger.pruned_to));
        /** @type {Network} */
        const { models } = await get('v1/network');
        const model = now.model ? models.find(({ type }) => type === now.type) : undefined;
        const passed = steps.map(({ after }) => after.state).filter((state, i, all) => state !== all[i - 1]);
        show(body, timeline(now, steps), html('div', { class: 'stack' },
          summary(now),
          model?.initial && card('Process', inset(modelDiagram(model, now.state, passed)),
            model.revision !== now.model && soft(`Revision ${model.revision}; this asset follows ${now.model}`)),
          card('Data', inset(html('pre', { tabindex: 0 }, JSON.stringify(now.data, null, 2))))));
      }
      [shownSeq, shownVersion] = [ledger.seq, now.version];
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
    Holder: now.holder,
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
    const note = event.body.message === undefined ? '' : cut(JSON.stringify(event.body.message), 200);
    return html('li', { class: tone },
      html('div', {}, describe(step), ' ', newState && badge(after.state, 'accent'), ' ', newHolder && badge(`held by ${after.holder}`, 'second')),
      html('small', {}, time(event.time)),
      html('small', {}, [event.actor.includes('/') ? event.actor : 'the ledger', note].filter(Boolean).join(' · ')),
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
    case 'close': return 'Closed';
    case 'lease_expired': return `The lease of ${before?.holder} ran out, so it is on offer again`;
    case 'offer_expired': return 'Nobody accepted in time';
    case 'confirm_expired': return 'Nobody confirmed in time';
    default: return event.op;
  }
}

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
