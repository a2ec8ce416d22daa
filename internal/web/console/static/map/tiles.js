// Shows the images of a tile server. One that has not loaded stays invisible, so the built-in outline shows through.

import { svg } from '../lib/dom.js';
import { outdoors } from './plane.js';

/** @import { Camera } from './camera.js' */

const tileSize = 256;
const deepestTiles = 19;
const retryAfter = 60_000; // milliseconds before a tile that failed is asked for again

export class Tiles {
  element = svg('g');
  /** Whether a tile in view could not be loaded. */
  failing = false;
  /** @type {Map<string, SVGImageElement>} those in view, by their place */
  #images = new Map();
  /** @type {Map<string, number>} when each address failed */
  #failures = new Map();
  #onFailure;

  /** @param {() => void} onFailure */
  constructor(onFailure) { this.#onFailure = onFailure; }

  /**
   * @param {Camera} camera
   * @param {string} template a URL with {z}, {x} and {y}, or ""
   */
  draw(camera, template) {
    for (const [href, time] of this.#failures) if (performance.now() - time > retryAfter) this.#failures.delete(href);
    const tiles = template && camera.plane === outdoors ? tilesInView(camera, template) : [], before = this.#images;
    const wanted = tiles.filter(({ href }) => !this.#failures.has(href));
    this.failing = wanted.length < tiles.length;
    this.#images = new Map(wanted.map(({ key, href, box }) => {
      const image = before.get(key) ?? this.#load(href);
      for (const [name, value] of Object.entries(box)) image.setAttribute(name, String(value));
      return [key, image];
    }));
    for (const [key, image] of before) if (!this.#images.has(key)) image.remove();
  }

  /** @param {string} href */
  #load(href) {
    const image = svg('image', { href, visibility: 'hidden' });
    image.addEventListener('load', () => image.removeAttribute('visibility'));
    image.addEventListener('error', () => {
      this.#failures.set(href, performance.now());
      this.#onFailure();
    });
    return this.element.appendChild(image);
  }
}

/**
 * @param {Camera} camera
 * @param {string} template
 */
function tilesInView(camera, template) {
  const z = Math.max(0, Math.min(deepestTiles, Math.round(Math.log2(camera.scale / tileSize)))), across = 2 ** z;
  const size = camera.scale / across, [left, top] = camera.screen([0, 0]);
  const tiles = [];
  for (let x = Math.floor(-left / size); left + x * size < camera.width; x++) {
    for (let y = Math.max(0, Math.floor(-top / size)); y < across && top + y * size < camera.height; y++) {
      const href = template.replace('{z}', String(z)).replace('{x}', String((x + across) % across)).replace('{y}', String(y));
      tiles.push({ key: `${z}/${x}/${y}`, href, box: { x: left + x * size, y: top + y * size, width: size + 0.5, height: size + 0.5 } });
    }
  }
  return tiles;
}
