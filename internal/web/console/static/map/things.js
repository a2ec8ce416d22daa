// Draws fences and markers, with as many of their names as fit.

import { svg } from '../lib/dom.js';
import { cut } from '../lib/format.js';
import { extent } from './camera.js';
import { markersOf } from './markers.js';
import { outdoors } from './plane.js';
import { pathsOf } from './shapes.js';

/** @import { Camera } from './camera.js' */
/** @import { Marker } from './markers.js' */
/** @import { Point } from './plane.js' */
/** @import { Scene, Shape } from './types.js' */

const letter = 6.6; // pixels, about
const lineHeight = 15;
const longestName = 28;
const mostNamedMarkers = 100; // in view; with more, a name shows only under the pointer or the focus

/** @param {string} name */
const widthOf = (name) => Math.min(name.length, longestName) * letter;

/** @param {Marker} marker */
const halfWidthOf = ({ number }) => (number ? 7 + 3 * number.length : 7);

/** Keeps names from covering each other and the markers: the first to ask gets the place. */
class Labels {
  /** @type {{left: number, right: number, y: number}[]} */
  #taken = [];

  /**
   * @param {Point} place of the left end of a line's base
   * @param {number} width
   */
  reserve([left, y], width) { this.#taken.push({ left, right: left + width, y }); }

  /**
   * Returns the first of some places that is free for a name, if there is one, and reserves it.
   * @param {string} name
   * @param {Point[]} places for its left end
   */
  find(name, places) {
    const width = widthOf(name);
    const free = places.find(([x, y]) => !this.#taken.some((t) => Math.abs(t.y - y) < lineHeight && x < t.right && x + width > t.left));
    if (free) this.reserve(free, width);
    return free;
  }
}

/**
 * @param {string} name
 * @param {Point} place
 * @param {string} [style]
 */
const label = (name, [x, y], style) => svg('text', { class: style, x: x.toFixed(1), y: y.toFixed(1) }, cut(name, longestName));

/**
 * Returns the elements of each layer of the map.
 * @param {Camera} camera
 * @param {Scene} scene
 */
export function things(camera, scene) {
  const { survey } = scene, labels = new Labels(), markers = markersOf(camera, scene);
  /** @param {Marker[]} list */
  const inView = (list) => list.flatMap((marker) => {
    const [x, y] = camera.screen(camera.point(marker.place));
    return x < 0 || y < 0 || x > camera.width || y > camera.height ? [] : [{ ...marker, x, y }];
  });
  const open = inView(markers.open), others = inView(markers.others), closed = inView(markers.closed);
  const crowded = open.length + others.length > mostNamedMarkers;
  for (const marker of [...open, ...others, ...closed]) {
    labels.reserve([marker.x - halfWidthOf(marker), marker.y + (marker.offset ?? 0) + 4], 2 * halfWidthOf(marker));
  }

  /** @param {Marker & {x: number, y: number}} marker */
  function draw(marker) {
    const { key, name, title = name, href, tone, figure, offset = 0, number, x, y } = marker, base = y + offset + 4;
    const right = x + halfWidthOf(marker) + 4, left = x - halfWidthOf(marker) - 4 - widthOf(name);
    const sides = [right, left].filter((start) => start >= 0 && start + widthOf(name) <= camera.width);
    const named = tone === 'good' || (tone !== 'plain' && !number && !crowded);
    const place = named && labels.find(name, [base, base - lineHeight, base + lineHeight].flatMap((line) => sides.map((start) => [start, line])));
    return svg('a', { 'data-key': key, class: tone, href },
      svg('title', {}, title),
      svg('path', { class: 'mark', d: figure, transform: `translate(${x.toFixed(1)} ${y.toFixed(1)})` }),
      number && label(number, [x, base], 'number'),
      place ? label(name, place) : label(name, [sides[0] ?? right, base], 'hint'));
  }

  /**
   * @param {Shape} shape
   * @param {string} style
   */
  function outline(shape, style) {
    const { area, boundary, points } = pathsOf(camera, shape);
    if (!area || !camera.plane.shows(shape.level)) return undefined;
    const [left, right] = extent(points.map(([x]) => x)), [top, bottom] = extent(points.map(([, y]) => y));
    const start = (left + right - widthOf(shape.name)) / 2;
    const place = right - left > 30 && !style.includes('area') &&
      labels.find(shape.name, [[start, Math.max(top - 5, lineHeight)], [start, Math.min(bottom + lineHeight, camera.height - 5)]]);
    return svg('g', { class: style },
      svg('path', { class: `shape ${style}`, d: area }, svg('title', {}, shape.name)),
      svg('path', { class: 'boundary', d: boundary }),
      place && label(shape.name, place, 'name'));
  }

  return {
    open: open.map(draw),
    others: others.map(draw),
    closed: closed.map(draw),
    fences: [
      ...(camera.plane === outdoors ? survey.areas : []).map((shape) => outline(shape, 'good area')),
      ...survey.zones.map((shape) => outline(shape, 'plain')),
      ...survey.message_fences.map((shape) => outline(shape, 'bad')),
      ...survey.subscription_fences.map((shape) => outline(shape, 'second')),
    ],
  };
}
