// Turns a fence's rings into the paths of its area and its boundary on the screen.

import { extent } from './camera.js';

/** @import { Camera } from './camera.js' */
/** @import { Point } from './plane.js' */
/** @import { Shape } from './types.js' */
/** @typedef {Shape['rings'][number]} Ring */

const margin = 4; // pixels outside the view at which paths are cut, so that the cuts are not seen

/**
 * @param {Camera} camera
 * @param {Shape} shape
 * @returns {{area: string, boundary: string, points: Point[]}} points are the area's vertices in view
 */
export function pathsOf(camera, shape) {
  const rings = shape.rings.flatMap((ring) => copiesInView(camera, ring));
  /** @param {Ring} ring */
  const onScreen = (ring) => ring.map(([lon, lat]) => camera.screen(camera.plane.point({ lat, lon })));
  const filled = rings.map((ring) => clipped(camera, onScreen(ring), true));
  const lines = rings.flatMap(boundaryOf).map((line) => clipped(camera, onScreen(line), false));
  return { area: filled.map(path).join(''), boundary: lines.map(path).join(''), points: filled.flat() };
}

/** @param {Point[]} points */
const path = (points) => points.map(([x, y], i) => `${i ? 'L' : 'M'}${x.toFixed(1)} ${y.toFixed(1)}`).join('');

/**
 * A ring repeats every 360 degrees. Across the antimeridian or around a pole, more than one copy can be in view.
 * @param {Camera} camera
 * @param {Ring} ring
 * @returns {Ring[]}
 */
function copiesInView(camera, ring) {
  const [west, east] = extent(ring.map(([lon]) => lon)), [left, right] = extent(camera.corners.map(({ lon }) => lon));
  const first = Math.ceil((left - east) / 360), last = Math.floor((right - west) / 360);
  return Array.from({ length: Math.min(last - first + 1, 4) }, (_, i) => ring.map(([lon, lat]) => [lon + 360 * (first + i), lat]));
}

/**
 * The lines of a ring, without the edges that only close it through a pole.
 * @param {Ring} ring
 */
function boundaryOf(ring) {
  /** @type {Ring[]} */
  const lines = [[]];
  for (const vertex of [...ring, ...ring.slice(0, 1)]) {
    if (Math.abs(vertex[1]) === 90) lines.push([]);
    else lines.at(-1)?.push(vertex);
  }
  return lines;
}

/**
 * Cuts a ring or a line to the view, by the Sutherland-Hodgman algorithm. Close up, a large fence reaches millions of
 * pixels beyond the screen, which browsers draw wrongly or slowly.
 * @param {Camera} camera
 * @param {Point[]} points
 * @param {boolean} isRing
 */
function clipped({ width, height }, points, isRing) {
  /** @type {((point: Point) => number)[]} how far a point is inside each side */
  const sides = [([x]) => x + margin, ([x]) => width + margin - x, ([, y]) => y + margin, ([, y]) => height + margin - y];
  return sides.reduce((kept, depth) => kept.flatMap((to, i) => {
    const from = (i > 0 || isRing ? kept.at(i - 1) : undefined) ?? to, share = depth(from) / (depth(from) - depth(to));
    /** @type {Point[]} */
    const crossing = depth(from) < 0 === depth(to) < 0 ? [] : [[from[0] + share * (to[0] - from[0]), from[1] + share * (to[1] - from[1])]];
    return depth(to) < 0 ? crossing : [...crossing, to];
  }), points);
}
