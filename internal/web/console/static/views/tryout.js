// Subscribes and publishes from the page, as an ordinary MQTT client with the user's own rights.

import { html, show } from '../lib/dom.js';
import { bytes, clock, count, cut } from '../lib/format.js';
import { Client, Refusal } from '../lib/mqtt.js';
import { badge, card, code, empty, field, form, input, inset, notice, select, soft, table } from '../lib/parts.js';
import { topicName } from '../lib/trail.js';

/** @import { Message } from '../lib/mqtt.js' */
/** @import { Me } from '../lib/types.js' */

const keptMessages = 100;
const shownBytes = 400; // of a payload
const reconnectInterval = 1000; // milliseconds

/**
 * The subscription goes on while the returned element is not shown, until the user ends it.
 * @param {Me} me
 */
export function tryOut(me) {
  /** @type {Client | undefined} */
  let client;
  let filter = '', total = 0, drawing = 0;
  /** @type {(Omit<Message, 'payload'> & {text: string, at: number})[]} newest first */
  const heard = [];
  const password = html('input', { type: 'password', autocomplete: 'current-password' });
  const feed = html('div', { class: 'feed', tabindex: 0, 'aria-label': 'Messages heard' }), state = html('span');
  const subscribed = html('div', { role: 'status' }), published = html('div', { role: 'status' });
  const unsubscribe = html('button', { type: 'button' }, 'Unsubscribe');

  function draw() {
    drawing = 0;
    unsubscribe.hidden = !filter;
    show(state, filter && (client ? badge(`${count(total)} heard on ${cut(filter, 40)}`, 'good') : badge('Not connected', 'warn')));
    show(feed, heard.length
      ? table(heard, [
        ['Message', (m) => [topicName(m.topic), ' ', m.retain && badge('retained'), m.origin && badge(m.origin, 'second'), html('div', { class: 'soft' }, code(m.text))], 'text'],
        ['Time', (m) => soft(clock(m.at)), 'number']])
      : empty(filter ? 'Nothing has come yet' : 'Not subscribed', filter ? 'Publish to a topic that matches.' : 'The filter # hears every topic that does not start with $.'));
  }

  /** @param {Message} message */
  function hear({ payload, ...message }) {
    const more = payload.length > shownBytes ? `… (${bytes(payload.length)})` : '';
    heard.unshift({ ...message, text: new TextDecoder().decode(payload.subarray(0, shownBytes)) + more, at: Date.now() });
    heard.splice(keptMessages);
    total++;
    drawing ||= setTimeout(draw, 100);
  }

  async function connected() {
    if (!client) {
      const made = new Client({ user: me.user, password: password.value }, hear, () => {
        if (client === made) client = undefined;
        draw();
      });
      client = made;
      await made.ready;
      if (filter) await made.subscribe(filter);
    }
    await client.ready;
    return client;
  }

  /**
   * Runs a request, and shows how it went.
   * @param {HTMLElement} place
   * @param {(client: Client) => Promise<string>} request
   */
  async function attempt(place, request) {
    try {
      const done = await request(await connected());
      show(place, done && notice('good', done));
    } catch (error) {
      show(place, notice('bad', error instanceof Refusal ? 'Refused:' : 'Failed:', error instanceof Error && error.message));
      if (error instanceof Refusal && !client) filter = ''; // Or a wrong password would be tried each second.
    }
    draw();
  }

  const subscribe = form('Subscribe', [field('Filter', input('filter', '#'))], ({ filter: next = '' }) => attempt(subscribed, async (c) => {
    if (filter) await c.unsubscribe(filter);
    [filter, total, heard.length] = ['', 0, 0];
    await c.subscribe(next);
    filter = next;
    return '';
  }));
  const publish = form('Publish', [
    field('Topic', input('to', 'hello/world'), 'whole'),
    field('Payload', html('textarea', { name: 'payload', rows: 2, spellcheck: 'false' }, 'Hello'), 'whole'),
    field('Retain', select('retain', { '': 'No', yes: 'Yes' }), 'short'),
  ], ({ to = '', payload = '', retain }) => attempt(published, async (c) => {
    await c.publish(to, payload, Boolean(retain));
    return `Acknowledged at ${clock(Date.now())}.`;
  }));

  unsubscribe.addEventListener('click', () => {
    filter = '';
    client?.close();
    client = undefined;
    subscribe.querySelector('input')?.focus();
    draw();
  });
  subscribe.append(unsubscribe);
  setInterval(() => filter && !client && attempt(subscribed, async () => ''), reconnectInterval);

  draw();
  return html('div', { class: 'stack' },
    me.needs_password && card('', inset(field(`Password of ${me.user}. MQTT has a login of its own, and the page cannot read the browser’s.`, password))),
    html('div', { class: 'columns lopsided' },
      card('Subscribe', [html('div', { class: 'inset stack' }, subscribe, subscribed), feed], state),
      card('Publish', html('div', { class: 'inset stack' }, publish, published))));
}
