// The part of a plane that is on the screen, and the ways to move it: drag, wheel, pinch and keys.

import { distance, equator, outdoors, wrap } from './plane.js';

/** @import { Place } from '../lib/types.js' */
/** @import { Plane, Point } from './plane.js' */

const nearest = 3; // metres across the view
const keyStep = 80; // pixels
const clickSlop = 4; // pixels that a pointer may move and still click

export class Camera {
  /** @type {Point} */
  centre = [0, 0];
  scale = 1; // pixels in one unit of the plane

  /**
   * @param {HTMLElement} element
   * @param {Plane} plane
   * @param {() => void} onMove
   */
  constructor(element, plane, onMove) {
    this.element = element;
    this.plane = plane;
    this.onMove = onMove;
    this.width = this.height = 1;
    this.#listen();
  }

  /** Reads the element's size. */
  measure() {
    this.width = this.element.clientWidth || 1;
    this.height = this.element.clientHeight || 1;
  }

  /** Metres in one pixel, at the centre. */
  get resolution() { return this.plane.metres(this.centre) / this.scale; }

  /** The places at the corners of the view. */
  get corners() {
    const [x, y] = this.centre, dx = this.width / 2 / this.scale, dy = this.height / 2 / this.scale;
    return [-dx, dx].flatMap((right) => [-dy, dy].map((down) => this.plane.place([x + right, y + down])));
  }

  /** Metres from the centre within which all of the view lies. */
  get reach() {
    // Once over half of the world is in view, the farthest place need not be a corner.
    if (this.plane === outdoors && this.width > this.scale / 2) return equator / 2;
    const centre = this.plane.place(this.centre);
    return Math.max(...this.corners.map((corner) => distance(centre, corner)));
  }

  /**
   * A place on the plane, on the side of the antimeridian that is nearest to the view.
   * @param {Place} place
   */
  point({ lat, lon }) {
    const middle = this.plane.place(this.centre).lon;
    return this.plane.point({ lat, lon: middle + wrap(lon - middle) });
  }

  /**
   * @param {Point} point
   * @returns {Point}
   */
  screen([x, y]) { return [(x - this.centre[0]) * this.scale + this.width / 2, (y - this.centre[1]) * this.scale + this.height / 2]; }

  /**
   * @param {Point} centre
   * @param {number} across metres, from the left edge to the right
   */
  look(centre, across) {
    this.centre = this.plane.confine(centre);
    this.scale = Math.max(this.width / this.plane.widest, (this.width * this.plane.metres(this.centre)) / Math.max(nearest, across));
    this.onMove();
  }

  /**
   * @param {Point[]} points at least one
   * @param {number} least metres across
   */
  fit(points, least) {
    const xs = points.map(([x]) => x);
    const [left, right] = this.plane === outdoors ? shortestSpan(xs) : extent(xs), [top, bottom] = extent(points.map(([, y]) => y));
    const centre = this.plane.confine([(left + right) / 2, (top + bottom) / 2]);
    const units = 1.3 * Math.max(right - left, ((bottom - top) * this.width) / this.height);
    this.look(centre, Math.max(least, units * this.plane.metres(centre)));
  }

  /**
   * Moves the picture by some pixels, and magnifies it around a point of the screen.
   * @param {Point} by
   * @param {number} [factor]
   * @param {Point} [around]
   */
  move([dx, dy], factor = 1, [x, y] = [this.width / 2, this.height / 2]) {
    const zoom = Math.min(factor, (this.width * this.resolution) / nearest), pull = 1 - 1 / zoom;
    const centre = this.plane.confine([this.centre[0] + ((x - this.width / 2) * pull - dx) / this.scale, this.centre[1] + ((y - this.height / 2) * pull - dy) / this.scale]);
    this.look(centre, (this.width * this.plane.metres(centre)) / (this.scale * zoom));
  }

  #listen() {
    const { element } = this;
    /** @type {Map<number, Point>} */
    const pointers = new Map();
    let travelled = 0;
    /** @type {(event: MouseEvent) => Point} */
    const at = (event) => [event.clientX - element.getBoundingClientRect().left, event.clientY - element.getBoundingClientRect().top];

    element.addEventListener('pointerdown', (event) => {
      pointers.set(event.pointerId, at(event));
      travelled = 0;
    });
    element.addEventListener('pointermove', (event) => {
      const was = pointers.get(event.pointerId), now = at(event);
      if (!was) return;
      const other = [...pointers.values()].find((point) => point !== was);
      pointers.set(event.pointerId, now);
      travelled += pixelsBetween(was, now);
      if (travelled > clickSlop) element.setPointerCapture(event.pointerId); // Which keeps a drag from following a link.
      if (other) this.move([0, 0], pixelsBetween(now, other) / pixelsBetween(was, other), other);
      else this.move([now[0] - was[0], now[1] - was[1]]);
    });
    for (const end of /** @type {const} */ (['pointerup', 'pointercancel', 'pointerleave'])) element.addEventListener(end, (event) => pointers.delete(event.pointerId));
    element.addEventListener('dblclick', (event) => this.move([0, 0], 2, at(event)));
    element.addEventListener('wheel', (event) => {
      event.preventDefault();
      this.move([0, 0], 2 ** (-event.deltaY / (event.deltaMode ? 6 : 200)), at(event));
    }, { passive: false });
    element.addEventListener('keydown', (event) => {
      const [dx, dy, factor] = keys.get(event.key) ?? [0, 0, 0];
      if (!factor || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.move([dx * keyStep, dy * keyStep], factor);
    });
  }
}

/** @type {Map<string, [dx: number, dy: number, factor: number]>} */
const keys = new Map([
  ['ArrowLeft', [1, 0, 1]], ['ArrowRight', [-1, 0, 1]], ['ArrowUp', [0, 1, 1]], ['ArrowDown', [0, -1, 1]],
  ['+', [0, 0, 2]], ['=', [0, 0, 2]], ['-', [0, 0, 0.5]],
]);

/** @type {(a: Point, b: Point) => number} */
const pixelsBetween = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) || 1;

/** @type {(values: number[]) => [number, number]} */
export const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

/**
 * The shortest stretch that holds some values on an axis that repeats after 1: all of it but their widest gap.
 * @param {number[]} values at least one
 * @returns {[number, number]}
 */
function shortestSpan(values) {
  const sorted = values.map((value) => value - Math.floor(value)).sort((a, b) => a - b);
  /** @type {[number, number][]} */
  const spans = sorted.map((start, i) => [start, (sorted.at(i - 1) ?? start) + (i ? 1 : 0)]);
  return spans.reduce((best, span) => (span[1] - span[0] < best[1] - best[0] ? span : best));
}
