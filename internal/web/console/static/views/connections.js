// The node's connections other than those to its peers: replicas, bridges, webhooks and linked networks.

import { html } from '../lib/dom.js';
import { age, bytes, count } from '../lib/format.js';
import { badge, card, code, link, soft, table } from '../lib/parts.js';

/** @import { Column } from '../lib/parts.js' */
/** @import { Ledger, Outbound, Status } from '../lib/types.js' */

/** @param {string | false | undefined} text */
export const cause = (text) => text && html('div', {}, soft(text));

/** @param {Status} status */
export function replicasCard({ replicas }) {
  return replicas && card('Replicas', table(replicas, [
    ['Address', ({ address, self }) => [code(address), self && soft(' this one')], 'text'],
    ['Role', ({ role, connected, problem }) => [
      !connected ? badge('Not connected', 'bad') : role === 'joining' ? badge('Catching up', 'warn') : badge(role === 'active' ? 'Active' : 'Standby', 'good'),
      cause(problem)], 'text'],
    ['Writes behind', ({ lag_entries }) => count(lag_entries), 'number'],
    ['Lag', ({ lag_seconds }) => `${lag_seconds.toFixed(1)} s`, 'number'],
  ]));
}

/**
 * @param {'Bridge' | 'Webhook'} kind
 * @param {Outbound[]} links
 * @param {boolean} admin who may see their sessions
 */
export function outboundCard(kind, links, admin) {
  /** @type {Column<Outbound>[]} */
  const inbound = kind === 'Bridge' ? [['Received', ({ received }) => count(received), 'number']] : [];
  return links.length > 0 && card(`${kind}s`, table(links, [
    [kind, ({ name, url }) => [html(admin ? 'a' : 'strong', { href: admin && link('clients', `$${kind.toLowerCase()}/${name}`) }, name), html('div', { class: 'soft' }, code(url))], 'text'],
    ['State', ({ connected, problem, since, last_drop }) => [
      connected ? badge('Connected', problem ? 'warn' : 'good') : badge('Not connected', problem ? 'bad' : 'plain'), soft(` for ${age(since)}`),
      cause(problem), cause(last_drop && `The last drop was on ${last_drop}`)], 'text'],
    ['Backlog', ({ backlog, backlog_bytes }) => [count(backlog), backlog > 0 && soft(` (${bytes(backlog_bytes)})`)], 'number'],
    ['Sent', ({ sent }) => count(sent), 'number'],
    ...inbound,
    ['Dropped', ({ dropped }) => count(dropped), 'number'],
  ], ({ name }) => name));
}

/** @param {Ledger} ledger */
export function networksCard({ links = [] }) {
  return links.length > 0 && card('Linked networks', table(links, [
    ['Network', ({ network }) => code(network), 'text'],
    ['State', ({ state, problem }) => [badge(state, state !== 'active' ? 'bad' : problem ? 'warn' : 'good'), cause(problem)], 'text'],
    ['Assets leaving', ({ outgoing }) => count(outgoing), 'number'],
    ['Assets arriving', ({ incoming }) => count(incoming), 'number'],
  ]));
}
