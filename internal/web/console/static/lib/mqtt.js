// As much of an MQTT 5 client as it takes to try topics out: a clean session, at QoS 0 and 1.

import { address } from './api.js';

const type = { connect: 1, connack: 2, publish: 3, puback: 4, subscribe: 8, suback: 9, unsubscribe: 10, unsuback: 11, ping: 12, disconnect: 14 };
const keepAlive = 120; // seconds; a tab in the background may get only one timer a minute
const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** The value sizes of the properties that are not text or binary data, by identifier. */
const fixedSizes = new Map([[0x01, 1], [0x02, 4], [0x13, 2], [0x21, 2], [0x22, 2], [0x27, 4]]);
const property = { reasonString: 0x1f, user: 0x26 };

/** @typedef {{topic: string, payload: Uint8Array, qos: number, retain: boolean, origin: string}} Message */

/** The broker said no. */
export class Refusal extends Error {}

/** @param {number} n */
const short = (n) => [n >> 8, n & 0xff];

/** @param {string} text */
function string(text) {
  const encoded = encoder.encode(text);
  if (encoded.length > 0xffff) throw new Refusal('MQTT cannot carry a name of more than 65,535 bytes.');
  return [...short(encoded.length), ...encoded];
}

/**
 * @param {number} n
 * @returns {number[]}
 */
const varint = (n) => (n < 0x80 ? [n] : [(n & 0x7f) | 0x80, ...varint(n >> 7)]);

class Reader {
  at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  get left() { return this.bytes.length - this.at; }
  byte() { return this.bytes[this.at++] ?? 0; }
  short() { return (this.byte() << 8) | this.byte(); }
  text() { return decoder.decode(this.take(this.short())); }

  /** @param {number} n */
  take(n) { return this.bytes.subarray(this.at, (this.at += n)); }

  /** @returns {number} */
  varint() {
    const low = this.byte();
    return low < 0x80 ? low : (low & 0x7f) | (this.varint() << 7);
  }

  properties() {
    const list = new Reader(this.take(this.varint()));
    const found = { reason: '', origin: '' };
    while (list.left > 0) {
      const id = list.byte(), size = fixedSizes.get(id);
      const text = size ? (list.take(size), '') : list.text();
      if (id === property.reasonString) found.reason = text;
      const value = id === property.user && list.text();
      if (value && text === 'origin') found.origin = value;
    }
    return found;
  }
}

export class Client {
  id = `console-${Math.random().toString(36).slice(2, 8)}`;
  #socket = new WebSocket(address('mqtt').href.replace(/^http/, 'ws'), 'mqtt');
  #input = new Uint8Array();
  #lastID = 0;
  /** @type {Map<number, {resolve: (value?: undefined) => void, reject: (error: Error) => void}>} CONNECT is 0 */
  #waiting = new Map();
  #farewell = new Error('The connection to the broker was lost.');

  /**
   * @param {{user: string, password: string}} login
   * @param {(message: Message) => void} onMessage
   * @param {() => void} onClose
   */
  constructor({ user, password }, onMessage, onClose) {
    this.onMessage = onMessage;
    /** Settles with the broker's answer to the login. */
    this.ready = this.#answer(0);
    const pings = setInterval(() => this.#send(type.ping << 4, []), 5000);
    this.#socket.binaryType = 'arraybuffer';
    this.#socket.onopen = () => {
      const flags = 0x02 | (user ? 0x80 : 0) | (password ? 0x40 : 0);
      this.#send(type.connect << 4, [...string('MQTT'), 5, flags, ...short(keepAlive), 0, ...[this.id, user, password].filter(Boolean).flatMap(string)]);
    };
    this.#socket.onmessage = ({ data }) => this.#receive(new Uint8Array(data));
    this.#socket.onclose = () => {
      clearInterval(pings);
      for (const { reject } of this.#waiting.values()) reject(this.#farewell);
      onClose();
    };
  }

  /** @param {string} filter */
  subscribe(filter) { return this.#request((type.subscribe << 4) | 2, [], [...string(filter), 1]); }

  /** @param {string} filter */
  unsubscribe(filter) { return this.#request((type.unsubscribe << 4) | 2, [], string(filter)); }

  /**
   * Publishes at QoS 1, so that a refusal has a way back.
   * @param {string} topic
   * @param {string} payload
   * @param {boolean} retain
   */
  publish(topic, payload, retain) { return this.#request((type.publish << 4) | 2 | Number(retain), string(topic), [...encoder.encode(payload)]); }

  close() {
    this.#send(type.disconnect << 4, []);
    this.#socket.close();
  }

  /**
   * Sends a packet that has an identifier and no properties between its head and its tail.
   * @param {number} first
   * @param {number[]} head
   * @param {number[]} tail
   */
  #request(first, head, tail) {
    this.#lastID = (this.#lastID % 0xffff) + 1;
    this.#send(first, [...head, ...short(this.#lastID), 0, ...tail]);
    return this.#answer(this.#lastID);
  }

  /**
   * @param {number} id
   * @returns {Promise<void>}
   */
  #answer(id) { return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject })); }

  /**
   * @param {number} first
   * @param {number[]} body
   */
  #send(first, body) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(new Uint8Array([first, ...varint(body.length), ...body]));
  }

  /** @param {Uint8Array} more a frame, which need not hold whole packets */
  #receive(more) {
    const joined = new Uint8Array(this.#input.length + more.length);
    joined.set(this.#input);
    joined.set(more, this.#input.length);
    for (this.#input = joined; ; ) {
      const r = new Reader(this.#input), first = r.byte(), length = r.varint();
      if (r.left < length) return;
      this.#input = this.#input.subarray(r.at + length);
      this.#handle(first, new Reader(r.take(length)));
    }
  }

  /**
   * @param {number} first
   * @param {Reader} r
   */
  #handle(first, r) {
    switch (first >> 4) {
      case type.connack:
        r.byte();
        return this.#settle(0, r.byte(), r.properties().reason);
      case type.puback:
        return this.#settle(r.short(), r.byte(), r.properties().reason);
      case type.suback:
      case type.unsuback: {
        const id = r.short(), { reason } = r.properties();
        return this.#settle(id, r.byte(), reason);
      }
      case type.disconnect:
        r.byte();
        this.#farewell = new Refusal(r.properties().reason);
        return;
      case type.publish: {
        const topic = r.text(), qos = (first >> 1) & 3;
        if (qos > 0) this.#send(type.puback << 4, short(r.short()));
        const { origin } = r.properties();
        this.onMessage({ topic, qos, origin, retain: Boolean(first & 1), payload: r.take(r.left) });
      }
    }
  }

  /**
   * @param {number} id
   * @param {number} code
   * @param {string} reason
   */
  #settle(id, code, reason) {
    const waiter = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (code < 0x80) waiter?.resolve();
    else waiter?.reject(new Refusal(reason || `reason code 0x${code.toString(16)}`));
  }
}
