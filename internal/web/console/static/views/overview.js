// The node at a glance.

import { lineChart } from '../lib/chart.js';
import { html, show } from '../lib/dom.js';
import { bytes, count, explain, plural, rate } from '../lib/format.js';
import { badge, card, code, empty, facts, figure, heading, inset, key, link, notice, table } from '../lib/parts.js';

/** @import { Ledger, Reading, Status, ViewMaker } from '../lib/types.js' */

const leastSpan = 30; // seconds that the chart shows

/** @type {ViewMaker} */
export function overview({ me }) {
  const top = html('div'), body = html('div', { class: 'stack' });
  return {
    parts: [top, body],
    refresh(status, readings) {
      const received = rates(readings, (s) => s.messages_received), sent = rates(readings, (s) => s.messages_sent);
      const linked = status.peers.filter(({ connected }) => connected).length;
      show(top, heading('Overview', `Node ${status.node} of ${status.member}, running Waybill ${status.version}`));
      show(body,
        warnings(status),
        html('div', { class: 'figures' },
          figure('Messages in', rate(received.at(-1)?.value ?? 0), 'a second'),
          figure('Messages out', rate(sent.at(-1)?.value ?? 0), 'a second'),
          figure('Clients', count(status.clients), `${count(status.sessions - status.clients)} more away`),
          figure('Queued', count(status.queued), bytes(status.queued_bytes)),
          figure('Not delivered', count(status.dropped), 'since the start', status.dropped ? 'warn' : undefined),
          figure('Peers', `${linked} of ${status.peers.length}`, 'linked', linked < status.peers.length ? 'warn' : undefined)),
        card('Messages a second',
          inset(lineChart('Messages in and out a second', [{ tone: 'second', points: sent }, { tone: 'accent', points: received }], Math.max(leastSpan, sent[0]?.age ?? 0))),
          html('span', {}, key('In', 'accent'), key('Out', 'second'))),
        html('div', { class: 'columns' },
          html('div', { class: 'stack' }, ledgerCard(status.ledger), card('What this network survives', inset(survival(status.ledger)))),
          html('div', { class: 'stack' }, replicasCard(status), dropsCard(status, me.auditor), brokerCard(status))));
    },
  };
}

/**
 * @param {Reading[]} readings
 * @param {(status: Status) => number} counter
 */
function rates(readings, counter) {
  const now = readings.at(-1)?.at ?? 0;
  return readings.flatMap(({ at, status }, i) => {
    const last = readings[i - 1];
    // A counter falls when the node has restarted.
    return last ? [{ age: now - at, value: Math.max(0, counter(status) - counter(last.status)) / (at - last.at) }] : [];
  });
}

/** @param {Status} status */
function warnings({ disk_low, ledger }) {
  return [
    disk_low && notice('bad', 'The disk is nearly full.', 'New durable work is refused until there is room. Delivery goes on.'),
    ledger.failure ? notice('bad', 'The ledger has stopped on this node.', ledger.failure)
      : ledger.stalled ? notice('bad', 'The ledger is stalled.', ledger.stalled)
      : !ledger.quorum && notice('warn', 'The ledger has no quorum.', 'Messages still flow. Ops wait on disk, and commit when enough validators are back.'),
    !!ledger.clock && ledger.clock !== ledger.stalled && notice('warn', 'A clock is wrong.', ledger.clock),
    ...ledger.evidence.map(({ member, node, height }) => notice('bad', `${member} / ${node} signed two blocks`, `at height ${height}. Its key is in use twice, or stolen.`)),
  ];
}

/** @param {Status} status */
function replicasCard({ replicas }) {
  return replicas && card('Replicas', table(replicas, [
    ['Address', ({ address }) => address, 'text'],
    ['Role', ({ role, connected }) => !connected ? badge('Not connected', 'bad')
      : role === 'joining' ? badge('Catching up', 'warn') : badge(role === 'active' ? 'Active' : 'Standby', 'good')],
    ['Lag', ({ lag_seconds }) => `${lag_seconds.toFixed(1)} s`, 'number'],
  ]));
}

/** @param {Ledger} ledger */
function ledgerCard(ledger) {
  const state = ledger.failure ? badge('Stopped', 'bad')
    : ledger.stalled ? badge('Stalled', 'bad')
    : !ledger.quorum ? badge('No quorum', 'warn')
    : ledger.catching_up ? badge('Catching up', 'warn') : badge('Has a quorum', 'good');
  return card('Ledger', facts({
    'This node': ledger.validator ? 'Validator' : 'Follower',
    Blocks: count(ledger.height),
    'Asset events': count(ledger.seq),
    'Ops waiting': count(ledger.waiting),
    'State hash': code(ledger.app_hash.slice(0, 24)),
  }), state);
}

/** @param {Ledger} ledger */
export function survival({ members, survives }) {
  if (survives > 0) return `Any ${count(survives)} of the ${members} members can fail or lie, and the ledger goes on, the same for all the others.`;
  return `With ${plural(members, 'member')}, the ledger depends on ${members === 1 ? 'it' : 'every one'}. It takes four members to survive the loss of one.`;
}

/**
 * @param {Status} status
 * @param {boolean} auditor
 */
function dropsCard({ drops }, auditor) {
  return card('Not delivered',
    drops.length
      ? table(drops, [['Why', ({ cause }) => explain(cause) || cause, 'text'], ['Copies', (drop) => count(drop.count), 'number']])
      : empty('Nothing was dropped', 'A message that matched a subscriber and did not reach it would be counted here.'),
    auditor && html('a', { href: link('messages') }, 'Trace a message'));
}

/** @param {Status} status */
function brokerCard(status) {
  return card('Broker', facts({
    Subscriptions: count(status.subscriptions),
    Retained: plural(status.retained, 'topic'),
    Listeners: status.listeners.map(({ kind, address }) => html('div', {}, code(`${kind}://${address}`))),
  }));
}
