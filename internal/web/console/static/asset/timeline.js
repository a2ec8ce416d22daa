// Draws an asset's timeline: who did what, and what that changed.

import { html } from '../lib/dom.js';
import { count, cut } from '../lib/format.js';
import { exactJSON } from '../lib/json.js';
import { card, field, form, identifier, input, link, soft, time } from '../lib/parts.js';
import { changesOf } from './changes.js';
import { stepsPerPage } from './history.js';
import { actorName, assetLink, receiptLink } from './parts.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Asset, AssetEvent } from '../lib/types.js' */
/** @import { Change } from './changes.js' */
/** @import { History, Step } from './history.js' */

const mostChanges = 8; // of one step
const mostLinks = 10; // to the assets that one step packs
const longestValue = 120;

/**
 * @param {Asset} now
 * @param {History} history
 * @param {number} [chosen] the past version that the page shows
 */
export function timeline(now, { steps, first, last, eventsForbidden }, chosen) {
  const id = now.asset, oldest = steps[0]?.after.version ?? last + 1, until = last < now.version ? last : undefined;
  const pruned = oldest > first || (first > 1 && !steps[0]?.before);
  const entries = steps.toReversed().map((step) => entry(step, link('assets', id, { version: step.after.version, until }), step.after.version === chosen));
  return card('Timeline', [
    eventsForbidden && html('p', { class: 'inset soft' }, 'You see what changed, but not who changed it. That needs the right to read ', identifier(`$asset/${id}/events`), '.'),
    html('ol', { class: 'timeline' }, entries),
    pruned && html('p', { class: 'inset soft' }, `This node has pruned the history up to version ${count(oldest - 1)}. A node that keeps more history may have it.`),
    now.version > stepsPerPage && html('div', { class: 'row pager' },
      form('Show', [field('Version', input('version', '', `1 to ${now.version}`))], ({ version = '' }) => { location.hash = link('assets', id, { version: version.trim() }); }),
      until && html('a', { href: link('assets', id, { until: last + stepsPerPage < now.version ? last + stepsPerPage : undefined }), 'data-key': 'later' }, 'Later'),
      first > 1 && !pruned && html('a', { href: link('assets', id, { until: first - 1 }), 'data-key': 'earlier' }, 'Earlier')),
  ], soft('Newest first'));
}

/**
 * @param {Step} step
 * @param {string} href of the page of its version
 * @param {boolean} isChosen
 */
function entry(step, href, isChosen) {
  const { event, before, after } = step, comparable = Boolean(before) || after.version === 1;
  const changes = comparable ? changesOf(before, after, !event) : [];
  const failed = event && (event.op.endsWith('_expired') || event.op === 'export_failed');
  const newState = comparable && after.state !== (before?.state ?? ''), newHolder = comparable && after.holder !== before?.holder;
  return html('li', { class: failed ? 'warn' : newState ? 'accent' : newHolder ? 'second' : 'plain', 'data-key': after.version, 'aria-current': isChosen && 'true' },
    html('div', {}, event && event.op !== 'update' ? describeEvent(event, step) : describeUpdate(step, changes)),
    html('small', {}, time(after.updated)),
    changes.length > 0 && html('ul', { class: 'changes' }, changes.slice(0, mostChanges).map(changeLine),
      changes.length > mostChanges && html('li', {}, soft(`and ${count(changes.length - mostChanges)} more`))),
    html('div', { class: 'source row' },
      event && html('span', {}, event.actor.includes('/') ? actorName(event.actor, event) : 'the ledger',
        event.body.message !== undefined && ` · ${cut(exactJSON(event.body, 'message'), 200)}`),
      html('a', { href, title: 'Show the asset as this left it' }, `Version ${after.version}`),
      event && html('a', { ...receiptLink(after.asset, after.version), title: 'Download the receipt of this event' }, 'Receipt')));
}

/** @param {Change} change */
function changeLine({ name, from, to }) {
  // Long values often differ only near their end, so both are shown from shortly before the first difference.
  let same = 0;
  while (same < from.length && from[same] === to[same]) same++;
  /** @param {string} value */
  const excerpt = (value) => cut(same > longestValue / 2 ? `…${value.slice(same - longestValue / 4)}` : value, longestValue);
  return html('li', {}, soft(`${cut(name, 60)} `), from && html('del', {}, excerpt(from)), from && to && ' → ', to && html('ins', {}, excerpt(to)), !to && soft(' removed'));
}

/**
 * Describes an update, or a step whose event is not known, by its effect.
 * @param {Step} step
 * @param {Change[]} changes
 */
function describeUpdate({ before, after }, changes) {
  if (after.version === 1) return 'Created';
  if (!before) return 'Changed from a version that has been pruned';
  if (after.closed && !before.closed) return 'Closed';
  if (after.pending && !before.pending) return `Asked ${after.pending.confirm_by} to confirm ${after.pending.state ?? 'an update'}`;
  if (changes.length) return `Changed ${listOf(changes.map(({ name }) => name))}`;
  return after.lease && after.lease.expires !== before.lease?.expires ? 'Renewed the lease' : 'Changed nothing';
}

/**
 * @param {AssetEvent} event
 * @param {Step} step
 * @returns {Child | Child[]}
 */
function describeEvent({ op, body, private: values = {}, files = {} }, { before, after }) {
  const container = body.asset ? assetLink(body.asset) : 'its container';
  switch (op) {
    case 'create': return 'Created';
    case 'offer': return `Offered to ${after.offer?.to.join(', ')}`;
    case 'accept': return 'Accepted';
    case 'decline': return 'Declined';
    case 'withdraw': return 'Withdrawn';
    case 'confirm': return 'Confirmed';
    case 'reassign': return 'Reassigned by an admin';
    case 'export': return `Offered to ${after.export?.to?.join(', ')} in the network ${after.export?.network}`;
    case 'import': return `Arrived from the network ${body.network}${after.offer ? `, offered to ${after.offer.to.join(', ')}` : ''}`;
    case 'moved': return `Accepted by ${body.holder} in the network ${body.network}`;
    case 'export_failed': return `Not taken by the network ${body.network}: ${body.code}`;
    case 'pack': return ['Packed with ', ...linksTo(body.assets)];
    case 'unpack': return ['Unpacked ', ...linksTo(body.assets)];
    case 'packed': return ['Packed into ', container];
    case 'unpacked': return ['Taken out of ', container];
    case 'carried': return ['Carried along with ', container, body.network && ` to the network ${body.network}`];
    case 'erase': return `Erased ${listOf([...Object.keys(values), ...Object.keys(files)])}`;
    case 'close': return 'Closed';
    case 'lease_expired': return `The lease ${before ? `of ${actorName(before.holder, before)} ` : ''}ran out, so it is on offer again`;
    case 'offer_expired': return 'Nobody accepted in time';
    case 'confirm_expired': return 'Nobody confirmed in time';
    default: return op;
  }
}

/** @param {string[]} names */
const listOf = (names) => cut(names.join(', '), 100);

/** @param {string[]} [ids] */
function linksTo(ids = []) {
  if (!ids.length) return ['its contents'];
  return [...ids.slice(0, mostLinks).flatMap((id, i) => [i > 0 && ', ', assetLink(id)]), ids.length > mostLinks && ` and ${count(ids.length - mostLinks)} more`];
}
