// Says what is wrong with the node and its network. The warnings stand above every view.

import { html } from '../lib/dom.js';
import { count, cut, plural } from '../lib/format.js';
import { link, notice } from '../lib/parts.js';

/** @import { Status } from '../lib/types.js' */

/** @param {Status} status */
export function warnings({ disk_low, ledger, peers, replicas = [], bridges, webhooks }) {
  return [
    disk_low && notice('bad', 'The disk is nearly full.', 'New durable work is refused until there is room. Delivery goes on.'),
    ledger.failure ? notice('bad', 'The ledger has stopped on this node.', ledger.failure)
      : !ledger.quorum && notice('bad', 'The ledger has no quorum.', ledger.stalled && `The node says: ${ledger.stalled}. `, 'Messages still flow, and ops wait on disk.'),
    ledger.key_differs ? notice('bad', 'The network lists this node with another key.', 'If you have rekeyed it, restart it. Otherwise run waybill network rekey.')
      : !ledger.listed && notice('warn', 'This node is not in the network’s directory,', 'as far as it has caught up. It must be admitted, added or rekeyed.'),
    ...(ledger.incompatible ?? []).map(({ node, reason }) => notice('bad', `This node cannot run the ledger with ${node}:`, reason)),
    !!ledger.clock && ledger.clock !== ledger.stalled && notice('warn', 'A clock is wrong.', ledger.clock),
    ...ledger.evidence.map(({ member, node, height }) => notice('bad', `${member} / ${node} signed two blocks`, `at height ${height}. Its key is in use twice, or stolen.`)),
    troubled('Not linked:', peers.filter((peer) => !peer.connected).map(({ node }) => node)),
    troubled('Replicas out of reach:', replicas.filter((replica) => !replica.connected).map(({ address }) => address)),
    troubled('Bridges and webhooks with a problem:', [...bridges, ...webhooks].filter(({ problem }) => problem).map(({ name }) => name)),
    troubled('Linked networks with a problem:', (ledger.links ?? []).filter(({ problem, state }) => problem || state !== 'active').map(({ network }) => network)),
  ];
}

/**
 * @param {string} title
 * @param {string[]} names
 */
const troubled = (title, names) =>
  names.length > 0 && notice('warn', title, `${cut(names.join(', '), 200)}. `, html('a', { href: link('network') }, 'See why'));

/**
 * What the ledger can still bear.
 * @param {Status} status
 */
export function survival({ ledger: { members, survives, quorum, failure }, peers }) {
  const unlinked = peers.filter(({ connected }) => !connected).length;
  const missing = unlinked ? `This node has no link to ${count(unlinked)} of its ${plural(peers.length, 'peer')}. ` : '';
  if (failure || !quorum) return `${missing}The ledger commits nothing here until ${failure ? 'this node is repaired' : 'it has a quorum again'}.`;
  if (unlinked) return `${missing}The ledger has a quorum, but may not survive a further loss.`;
  if (survives > 0) return `Any ${count(survives)} of the ${members} members can fail or lie, and the ledger goes on, the same for all the others.`;
  return `With ${plural(members, 'member')}, the ledger depends on ${members === 1 ? 'it' : 'every one'}. It takes four members to survive the loss of one.`;
}
