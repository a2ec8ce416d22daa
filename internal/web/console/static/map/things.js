// Draws nodes, fences, clients, entities and assets, with as many of their names as fit.

import { svg } from '../lib/dom.js';
import { cut } from '../lib/format.js';
import { link } from '../lib/parts.js';
import { extent } from './camera.js';
import { outdoors, wrap } from './plane.js';

/** @import { Asset, Shape, Survey } from '../lib/types.js' */
/** @import { EntityMark } from '../views/entities.js' */
/** @import { Camera } from './camera.js' */
/** @import { Plane, Point } from './plane.js' */

const letter = 6.6; // pixels, about
const lineHeight = 15;
const longestName = 28;
const crowd = 100; // clients and open assets in view, from which their names show only under the pointer

/**
 * A shape's rings on a plane, unbroken where they cross the antimeridian.
 * @param {Plane} plane
 * @param {Shape} shape
 */
export function ringsOn(plane, shape) {
  return shape.rings.map((ring) => {
    let last = ring[0]?.[0] ?? 0;
    return ring.map(([lon, lat]) => plane.point({ lat, lon: (last += wrap(lon - last)) }));
  });
}

/** @param {string} name */
const widthOf = (name) => Math.min(name.length, longestName) * letter;

/** Keeps names from covering each other: the first to ask gets the place. */
class Labels {
  /** @type {{left: number, right: number, y: number}[]} */
  #taken = [];

  /**
   * @param {string} text
   * @param {Point[]} places for its left end, best first
   * @param {string} [style]
   */
  place(text, places, style) {
    const short = cut(text, longestName), width = widthOf(text);
    const free = places.find(([x, y]) => !this.#taken.some((t) => Math.abs(t.y - y) < lineHeight && x < t.right && x + width > t.left));
    if (!free) return undefined;
    this.#taken.push({ left: free[0], right: free[0] + width, y: free[1] });
    return svg('text', { class: style, x: free[0].toFixed(1), y: free[1].toFixed(1) }, short);
  }
}

/**
 * @param {Camera} camera
 * @param {Survey} survey
 * @param {Asset[]} assets
 * @param {EntityMark[]} entities
 */
export function things(camera, survey, assets, entities) {
  const { plane } = camera, labels = new Labels();
  const crowded = survey.clients.length + entities.length + assets.filter(({ closed }) => !closed).length > crowd;

  /**
   * @param {{name: string, href: string, tone: string, d: string}} mark d is its figure, around 0,0
   * @param {Point} point
   */
  function marker({ name, href, tone, d }, point) {
    const [x, y] = camera.screen(point);
    if (x < 0 || y < 0 || x > camera.width || y > camera.height) return undefined;
    const left = x + 10 + widthOf(name) > camera.width ? x - 10 - widthOf(name) : x + 10;
    return svg('a', { class: tone, href, tabindex: -1 },
      svg('title', {}, name),
      svg('path', { class: 'mark', d, transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` }),
      (tone === 'good' || (tone !== 'plain' && !crowded)) && labels.place(name, [[left, y + 4], [left, y + 4 - lineHeight], [left, y + 4 + lineHeight]]));
  }

  /**
   * @param {Shape} shape
   * @param {string} style
   */
  function outline(shape, style) {
    const rings = ringsOn(plane, shape).map((ring) => ring.map((point) => camera.screen(point))), outer = rings[0];
    if (!outer || !plane.shows(shape.level)) return undefined;
    const [left, right] = extent(outer.map(([x]) => x)), [top] = extent(outer.map(([, y]) => y));
    const d = rings.map((ring) => `M${ring.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join('L')}z`).join('');
    const width = widthOf(shape.name);
    return svg('g', { class: style },
      svg('path', { class: `shape ${style}`, d }, svg('title', {}, shape.name)),
      right - left > 30 && !style.includes('area') && labels.place(shape.name, [[(left + right - width) / 2, top - 5]], 'name'));
  }

  const areas = plane === outdoors ? survey.areas : [];
  const nodes = areas.map((area) => {
    const ring = ringsOn(plane, area)[0] ?? [], [left, right] = extent(ring.map(([x]) => x)), [top, bottom] = extent(ring.map(([, y]) => y));
    return marker({ name: area.name, href: link('network'), tone: 'good', d: 'M0-9L9 0L0 9L-9 0z' }, [(left + right) / 2, (top + bottom) / 2]);
  });
  const clients = survey.clients.filter(({ level }) => plane.shows(level)).map((c) =>
    marker({ name: c.device ?? c.client, href: link('clients', '', { prefix: c.client }), tone: c.connected ? 'second' : 'plain', d: 'M-6 0a6 6 0 1012 0 6 6 0 10-12 0' }, plane.point(c)));
  const context = entities.map((e) => plane.shows(undefined) && marker({ name: e.name, href: e.href, tone: 'accent', d: 'M-5-5h10v10H-5z' }, plane.point(e)));
  // The open ones are drawn last, and so lie on top.
  const held = assets.toSorted((a, b) => Number(b.closed) - Number(a.closed)).map(({ asset, location: at, closed }) =>
    at && plane.shows(at.level) && marker({ name: asset, href: link('assets', asset), tone: closed ? 'plain' : 'warn', d: 'M0 0L-6-10a7 7 0 1112 0z' }, plane.point(at)));
  const shapes = [
    ...areas.map((shape) => outline(shape, 'good area')),
    ...survey.zones.map((shape) => outline(shape, 'plain')),
    ...survey.message_fences.map((shape) => outline(shape, 'bad')),
    ...survey.subscription_fences.map((shape) => outline(shape, 'second')),
  ];
  return [shapes, nodes, clients, context, held].map((layer) => svg('g', {}, layer));
}
