// Writes numbers, times and the node's stable codes for people.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => (n < 1e6 ? whole : brief).format(n);

/** @param {number} n */
export const rate = (n) => brief.format(Math.round(n * 10) / 10);

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toPrecision(3))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/**
 * The local time of day, with the date unless it is today's.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? '' : `${date.toLocaleDateString()} `;
  return day + date.toLocaleTimeString([], { hourCycle: 'h23' });
}

/**
 * How long ago something was, in its largest unit.
 * @param {string} time
 */
export function age(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / (24 * 3600))} days`;
}

/**
 * @param {string} text
 * @param {number} length
 */
export const cut = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

const causes = new Map([
  ['invalid', 'The topic, a prefix or the body is not well formed.'],
  ['unauthenticated', 'The login failed.'],
  ['forbidden', 'The ACL does not allow it.'],
  ['overloaded', 'The node was too busy to take it.'],
  ['too_large', 'It is larger than the receiver accepts.'],
  ['limit', 'One of the node’s limits was reached.'],
  ['disk_low', 'The node’s disk was nearly full.'],
  ['no_subscriber', 'Nobody was subscribed to the topic.'],
  ['fence', 'The publisher or the subscribers were outside a fence.'],
  ['repeat', 'A message with this id had been taken already.'],
  ['expired', 'It expired before it could be sent.'],
  ['queue_full', 'The receiver did not keep up, and its queue was full.'],
  ['offline', 'The subscriber was away, and QoS 0 is not kept.'],
  ['rejected', 'The subscriber answered with a failure code.'],
  ['superseded', 'Its topic had a later value.'],
  ['unconfirmed', 'It was in flight when its subscriber had to start afresh on another node.'],
  ['session_ended', 'The subscriber’s session ended while it waited.'],
  ['peer_removed', 'The node that it waited for has left the network.'],
  ['restored', 'It waited for a peer when this node was restored to an earlier state.'],
  ['admin', 'An admin purged the queue.'],
]);

/**
 * What a cause means, or "" for one that has no explanation here.
 * @param {string} cause
 */
export const explain = (cause) => causes.get(cause) ?? '';

const departures = new Map([
  ['closed', 'It sent DISCONNECT.'],
  ['connection_lost', 'Its connection was lost.'],
  ['timeout', 'It fell silent, and timed out.'],
  ['protocol_error', 'It sent a bad packet.'],
  ['takeover', 'Another connection took its client id.'],
  ['shutdown', 'The node stopped.'],
  ['admin', 'An admin disconnected it.'],
  ['unauthenticated', 'Its login ended.'],
  ['redirected', 'It was sent on to another node.'],
  ['damaged', 'Its queue could not be read.'],
]);

/**
 * Why a connection ended.
 * @param {string} cause
 * @param {string} client its id
 */
export function explainDeparture(cause, client) {
  if (cause === 'closed' && /^\$(bridge\/|webhook\/|ngsi)/.test(client)) return 'It is part of this node, and has no connection.';
  return departures.get(cause) ?? `The node closed its connection: ${cause.replaceAll('_', ' ')}.`;
}
