// The node at a glance.

import { actionButton } from '../lib/actions.js';
import { send } from '../lib/api.js';
import { lineChart } from '../lib/chart.js';
import { html, show } from '../lib/dom.js';
import { bytes, count, explain, plural, rate } from '../lib/format.js';
import { badge, card, code, empty, facts, figure, heading, inset, key, link, table } from '../lib/parts.js';
import { replicasCard } from './connections.js';
import { survival } from './health.js';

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
      const dropped = losses(status).reduce((sum, { copies }) => sum + copies, 0);
      show(top, heading('Overview', `Node ${status.node} of ${status.member}, running Waybill ${status.version}`, me.admin && reloadButton()));
      show(body,
        html('div', { class: 'figures' },
          figure('Messages in', rate(received.at(-1)?.value ?? 0), 'a second'),
          figure('Messages out', rate(sent.at(-1)?.value ?? 0), 'a second'),
          figure('Clients', count(status.clients), `${count(status.sessions - status.clients)} more away`),
          figure('Waiting', count(status.queued), `${bytes(status.queued_bytes)} in queues`),
          figure('Dropped', count(dropped), 'since the start', dropped ? 'warn' : undefined),
          figure('Peers', `${linked} of ${status.peers.length}`, 'linked', linked < status.peers.length ? 'warn' : undefined)),
        card('Messages a second',
          inset(lineChart('Messages in and out a second', [{ tone: 'second', points: sent }, { tone: 'accent', points: received }], Math.max(leastSpan, sent[0]?.age ?? 0))),
          html('span', {}, key('In', 'accent'), key('Out', 'second'))),
        html('div', { class: 'columns' },
          html('div', { class: 'stack' }, ledgerCard(status.ledger), card('What this network survives', inset(survival(status)))),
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

const reloadButton = () => actionButton('Reload config', () => ({
  title: 'Reload the config?', confirm: 'Reload',
  text: 'The node reads its config, passwords, ACL and certificates again. If any of them is bad, nothing changes.',
  async run() {
    /** @type {{restart_needed: string[]}} */
    const { restart_needed: keys } = await send('POST', 'v1/reload');
    return `The config was reloaded.${keys.length ? ` These settings take effect only after a restart: ${keys.join(', ')}.` : ''}`;
  },
}));

/**
 * The copies of messages that reached neither their subscriber nor their peer, by cause.
 * @param {Status} status
 */
function losses({ drops, peers }) {
  return [
    ...drops.map(({ cause, count: copies }) => ({ why: explain(cause) || cause, copies })),
    ...peers.flatMap(({ node, messages_offline, messages_dropped }) => [
      { why: `The link to ${node} was down, and QoS 0 is not kept.`, copies: messages_offline },
      { why: `It was dropped on its way to ${node}. The log says why.`, copies: messages_dropped }]),
  ].filter(({ copies }) => copies > 0);
}

/** @param {Ledger} ledger */
function ledgerCard(ledger) {
  const state = ledger.failure ? badge('Stopped', 'bad')
    : ledger.stalled ? badge('Stalled', 'bad')
    : !ledger.quorum ? badge('No quorum', 'warn')
    : ledger.catching_up ? badge('Catching up', 'warn') : badge('Has a quorum', 'good');
  return card('Ledger', facts({
    'This node': ledger.validator ? 'Validator' : 'Follower',
    Rules: ledger.rules,
    Blocks: count(ledger.height),
    'Asset events': count(ledger.seq),
    'Ops waiting': count(ledger.waiting),
    'State hash': code(ledger.app_hash.slice(0, 24)),
  }), state);
}

/**
 * @param {Status} status
 * @param {boolean} auditor
 */
function dropsCard(status, auditor) {
  const drops = losses(status);
  return card('Dropped',
    drops.length
      ? table(drops, [['Why', ({ why }) => why, 'text'], ['Copies', ({ copies }) => count(copies), 'number']])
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
