// Names what became of a message, in the same words and colours wherever it is shown.

import { count, explain, plural } from './format.js';
import { badge } from './parts.js';

/** @import { Tone } from './parts.js' */
/** @import { AuditRecord, Hop, Peer, Recipient } from './types.js' */
/** @typedef {{label: string, tone: Tone, why: string}} Outcome */

/**
 * @param {Pick<Recipient, 'outcome' | 'reason'> & {qos?: number}} recipient without a QoS if its node does not disclose that
 * @returns {Outcome}
 */
export function ofRecipient({ outcome, reason = '', qos }) {
  if (reason === 'handed_over') return { label: 'handed over', tone: 'plain', why: 'It left without an answer, and the message went back to its group.' };
  if (outcome === 'dropped') return { label: 'dropped', tone: 'bad', why: explain(reason) || reason };
  if (outcome === 'queued') return { label: 'queued', tone: 'warn', why: 'It waits for the subscriber to connect, or to have room.' };
  if (outcome === 'acknowledged') return { label: 'acknowledged', tone: 'good', why: '' };
  if (qos === undefined) return { label: 'sent', tone: 'plain', why: 'That is final at QoS 0, and otherwise not yet acknowledged.' };
  return qos > 0 ? { label: 'unacknowledged', tone: 'warn', why: 'It was sent, and the subscriber has not answered.' } : { label: 'sent', tone: 'good', why: '' };
}

/**
 * @param {Hop} hop
 * @returns {Outcome}
 */
export function ofHop({ reason }) {
  if (!reason) return { label: 'forwarded', tone: 'second', why: '' };
  if (reason === 'forbidden') return { label: 'withheld', tone: 'plain', why: 'The sharing rules keep this topic from that node.' };
  return { label: 'dropped', tone: 'bad', why: reason === 'offline' ? 'The link was down, and QoS 0 is not kept.' : explain(reason) || reason };
}

/**
 * The last news of each peer. A later record can add one, or say that the copy for one was dropped.
 * @param {AuditRecord[]} records
 */
export const latestHops = (records) => [...new Map(records.flatMap(({ peers = [] }) => peers.map((hop) => [hop.node, hop]))).values()];

/**
 * The outcome of a message that has reached no subscriber and no peer.
 * @param {AuditRecord} record
 * @returns {Outcome}
 */
export function ofUndelivered({ reason, retain, size }) {
  if (retain && (reason === 'no_subscriber' || reason === 'fence')) {
    return size ? { label: 'retained', tone: 'accent', why: 'It has reached nobody yet, and was kept for later subscribers.' }
      : { label: 'cleared', tone: 'plain', why: 'It removed the retained message of its topic.' };
  }
  return reason ? { label: reason.replaceAll('_', ' '), tone: 'warn', why: explain(reason) } : { label: 'taken', tone: 'plain', why: '' };
}

/** @param {Outcome} outcome */
export const outcomeBadge = ({ label, tone }) => badge(label, tone);

/**
 * Counts the copies of a message by their outcomes.
 * @param {AuditRecord} record
 * @param {Peer[]} peers
 */
export function summary(record, peers) {
  if (record.outcome === 'refused') return [badge(`Refused: ${record.reason}`, 'bad')];
  const hops = latestHops([record]), outcomes = [...(record.recipients ?? []).map(ofRecipient), ...hops.map(ofHop)];
  if (outcomes.length === 0) return [outcomeBadge(ofUndelivered(record))];
  const unlinked = hops.filter((hop) => !hop.reason && peers.some(({ node, connected }) => node === hop.node && !connected)).length;
  return [
    ...[...Map.groupBy(outcomes, ({ label }) => label)].map(([label, alike]) => badge(`${count(alike.length)} ${label}`, alike[0]?.tone)),
    ...(unlinked ? [badge(`${plural(unlinked, 'peer')} not linked`, 'warn')] : []),
  ].flatMap((part) => [part, ' ']);
}
