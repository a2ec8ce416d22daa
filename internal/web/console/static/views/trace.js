// One message's way across nodes, with the reason wherever it stopped.

import { get } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { bytes, count, cut, explain, plural } from '../lib/format.js';
import { latestHops, ofHop, ofRecipient, ofUndelivered, outcomeBadge } from '../lib/outcomes.js';
import { badge, card, code, empty, facts, heading, identifier, inset, link, soft, time } from '../lib/parts.js';

/** @import { Child } from '../lib/dom.js' */
/** @import { Outcome } from '../lib/outcomes.js' */
/** @import { Tone } from '../lib/parts.js' */
/** @import { Answer, AuditRecord, Hop, Trace, ViewMaker } from '../lib/types.js' */

const mostRecipients = 50; // drawn for each node; those that missed the message come first
const interval = 3000; // milliseconds; each refresh asks the peers

/** @type {ViewMaker} */
export function trace({ subject: id }) {
  const body = html('div', { class: 'columns lopsided' });
  let read = -Infinity;
  return {
    parts: [heading('Trace', ['Message ', code(id)], html('a', { class: 'button', href: link('messages') }, 'All messages')), body],
    async refresh() {
      if (performance.now() - read < interval) return;
      /** @type {Trace} */
      const way = await get(`v1/audit/messages/${encodeURIComponent(id)}`);
      read = performance.now();
      // The node whose client published it, or else the first that knows it.
      const first = way.answers.find((answer) => !(arrival(answer) ?? { origin: true }).origin) ?? way.answers.find(arrival);
      const record = first && arrival(first);
      if (!first || !record) return show(body, card('', empty('No record of this message', 'It never came here, or the audit trail no longer reaches back that far.')));
      show(body,
        card('Its way', inset(html('ul', { class: 'way' }, stop('plain', publisher(record), '', [nodeStop(first, way, true)])))),
        card('The message', facts({
          Topic: html('code', {}, identifier(record.topic)),
          Published: time(record.time),
          QoS: String(record.qos ?? 0),
          Payload: `${bytes(record.size ?? 0)}; the trail keeps only a digest`,
          'Signed answers': way.answers.map(({ node }) => node).join(', '),
          'No answer': way.unanswered.map(({ node }) => node).join(', '),
        })));
    },
  };
}

/**
 * The record of the message's coming to a node. Any others are of its being replayed or forwarded later.
 * @param {Answer} answer
 */
const arrival = ({ records }) => records?.find(({ action }) => action === 'publish' || action === 'will');

/**
 * @param {Tone} tone
 * @param {Child[]} title
 * @param {string} why
 * @param {Child[]} [onward]
 */
const stop = (tone, title, why, onward = []) =>
  html('li', {}, html('div', { class: `stop ${tone}` }, title, why && html('p', {}, why)), onward.length > 0 && html('ul', { class: 'way' }, onward));

/** @param {string} text */
const name = (text) => html('strong', {}, identifier(cut(text, 80)), ' ');

/**
 * @param {string | undefined} cause
 * @param {string} [detail]
 */
const reason = (cause, detail) => [cause && (explain(cause) || `${cause}.`), detail && `The node said: ${detail}.`].filter(Boolean).join(' ');

/** @param {AuditRecord} record */
function publisher({ action, client, user, origin }) {
  if (!client && !origin && user) return [name(user), soft('published it, without a session')];
  if (!client) return [html('strong', {}, `${origin ?? 'The node itself'} `), soft('sent it')];
  return [name(client), soft(`${action === 'will' ? 'left it as its will' : 'published it'}${user === client ? '' : `, as ${user || 'anonymous'}`}`)];
}

/**
 * @param {Answer} answer
 * @param {Trace} way
 * @param {boolean} first only that node forwards
 * @returns {HTMLElement}
 */
function nodeStop(answer, way, first) {
  const record = arrival(answer), title = html('strong', {}, `${answer.member} / ${answer.node} `);
  if (!answer.known) return stop('warn', [title, badge('Has not got it', 'warn')], 'It is still on its way, was lost with the link at QoS 0, or is past that node’s trail.');
  if (record?.outcome === 'refused') return stop('bad', [title, badge('Refused', 'bad')], reason(record.reason, record.detail));

  const hops = first ? latestHops(answer.records ?? []).map((hop) => hopStop(hop, way)) : [];
  const onward = [...(answer.disclosed ? recipientStops(answer) : countStops(answer)), ...hops];
  if (onward.length > 0 || !record) return stop('accent', [title, badge(first ? 'Took it' : 'Received it', 'accent')], onward.length ? '' : 'It reached no subscriber there.', onward);
  return outcomeStop([title], ofUndelivered(record), record.detail && `The node said: ${record.detail}.`);
}

/**
 * @param {Child[]} title
 * @param {Outcome} outcome
 * @param {string} [more]
 */
const outcomeStop = (title, outcome, more) => stop(outcome.tone, [...title, outcomeBadge(outcome)], [outcome.why, more].filter(Boolean).join(' '));

/**
 * @param {Hop} hop
 * @param {Trace} way
 */
function hopStop(hop, way) {
  if (hop.reason) return outcomeStop([name(hop.node)], ofHop(hop));
  const answer = way.answers.find(({ node }) => node === hop.node);
  if (answer) return nodeStop(answer, way, false);
  return stop('warn', [name(hop.node), outcomeBadge(ofHop(hop)), ' ', badge('No answer', 'warn')], way.unanswered.find(({ node }) => node === hop.node)?.reason ?? '');
}

/** @param {Answer} answer */
function recipientStops({ records }) {
  /** @param {{outcome: Outcome}} delivery */
  const rank = ({ outcome }) => ['bad', 'warn', 'plain', 'good'].indexOf(outcome.tone);
  const all = (records ?? []).flatMap(({ action, recipients = [] }) => recipients.map((to) => ({ to, outcome: ofRecipient(to), late: action === 'replay' })));
  const stops = all.sort((a, b) => rank(a) - rank(b)).slice(0, mostRecipients).map(({ to, outcome, late }) =>
    outcomeStop([name(to.client || to.group || ''), to.user !== to.client && soft(`${to.user} `)], outcome, late ? 'It subscribed later.' : ''));
  return all.length > mostRecipients ? [...stops, stop('plain', [soft(`and ${count(all.length - mostRecipients)} more`)], '')] : stops;
}

/** @param {Answer} answer */
function countStops({ outcomes, member }) {
  return Object.entries(outcomes ?? {}).map(([outcome, n]) => outcomeStop([html('strong', {}, `${plural(n, 'subscriber')} `)], ofRecipient({ outcome }), `${member} does not disclose who.`));
}
