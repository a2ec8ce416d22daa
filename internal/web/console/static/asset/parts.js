// The ways to write and link an asset that its views share.

import { address, assetPath, withQuery } from '../lib/api.js';
import { html } from '../lib/dom.js';
import { cut } from '../lib/format.js';
import { badge, identifier, link } from '../lib/parts.js';

/** @import { Asset, AssetEvent, Place } from '../lib/types.js' */

/** @param {string} id */
export const assetLink = (id) => html('a', { href: link('assets', id), 'data-key': id }, identifier(id));

/**
 * The attributes of a link that downloads a receipt.
 * @param {string} id
 * @param {number} [version] of an event; without it, the present state is proven
 */
export const receiptLink = (id, version) =>
  ({ href: address(withQuery(`${assetPath(id)}/receipt`, { version })).href, download: `${id}${version ? `-v${version}` : ''}.receipt.json` });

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

/**
 * An actor, with the user behind it if it is an alias that this node can resolve.
 * @param {string} actor
 * @param {Asset | AssetEvent} source
 */
export const actorName = (actor, { aliases = {} }) => (Object.hasOwn(aliases, actor) ? `${aliases[actor]} (${actor})` : actor);

/** @param {Place} place */
export const placeText = ({ lat, lon, level }) => `${Number(lat.toFixed(6))}, ${Number(lon.toFixed(6))}${level === undefined ? '' : ` on level ${level}`}`;
