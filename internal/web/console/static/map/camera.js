// The part of a plane that is on the screen, and the ways to move it: drag, wheel, pinch and keys.

import { equator } from './plane.js';

/** @import { Plane, Point } from './plane.js' */

const nearest = 3; // metres across the view
const keyStep = 80; // pixels
const clickSlop = 4; // pixels that a pointer may move and still click

export class Camera {
  /** @type {Point} */
  centre = [0, 0];
  scale = 1; // pixels in one unit of the plane

  /**
   * @param {SVGSVGElement} element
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
    const reach = equator / this.plane.metres([0.5, 0.5]); // of the whole world, in units
    this.centre = /** @type {Point} */ (centre.map((v) => Math.max(reach > 1 ? -reach : 0, Math.min(reach, v))));
    this.scale = Math.max(Math.min(this.width, this.height) / reach, (this.width * this.plane.metres(this.centre)) / Math.max(nearest, across));
    this.onMove();
  }

  /**
   * @param {Point[]} points at least one
   * @param {number} least metres across
   */
  fit(points, least) {
    const [left, right] = extent(points.map(([x]) => x)), [top, bottom] = extent(points.map(([, y]) => y));
    /** @type {Point} */
    const centre = [(left + right) / 2, (top + bottom) / 2];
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
    /** @type {Point} */
    const centre = [this.centre[0] + ((x - this.width / 2) * pull - dx) / this.scale, this.centre[1] + ((y - this.height / 2) * pull - dy) / this.scale];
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
      travelled += distance(was, now);
      if (travelled > clickSlop) element.setPointerCapture(event.pointerId); // Which keeps a drag from following a link.
      if (other) this.move([0, 0], distance(now, other) / distance(was, other), other);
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
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) || 1;

/** @type {(values: number[]) => [number, number]} */
export const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
