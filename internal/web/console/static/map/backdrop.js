// What lies under the things and the tiles on the map: the outline of the world or, close up, a grid in metres.

import { roundUp } from '../lib/chart.js';
import { svg } from '../lib/dom.js';
import { outdoors } from './plane.js';

/** @import { Camera } from './camera.js' */

const worldUnits = 4096; // of world.svg
const widestOutline = 50_000; // pixels around the world; closer than that, its coasts would mislead

/**
 * The side of a square of the grid, in metres.
 * @param {Camera} camera
 */
export const gridStep = (camera) => roundUp(60 * camera.resolution);

/** @param {Camera} camera */
export const showsGrid = (camera) => camera.plane !== outdoors || camera.scale > widestOutline;

/** @param {Camera} camera */
export function backdrop(camera) {
  if (showsGrid(camera)) return [grid(camera)];
  const copies = [-1, 0, 1].map((world) => camera.screen([world, 0])).filter(([x]) => x < camera.width && x + camera.scale > 0);
  return copies.map(([x, y]) => svg('use', { class: 'land', href: 'console/world.svg#land', transform: `translate(${x} ${y}) scale(${camera.scale / worldUnits})` }));
}

/** @param {Camera} camera */
function grid(camera) {
  const step = gridStep(camera) / camera.resolution;
  // Outdoors the step changes with the latitude, so a far origin would make the lines race.
  const [left, top] = camera.screen(camera.plane === outdoors ? [round(camera.centre[0]), round(camera.centre[1])] : [0, 0]);
  let d = '';
  for (let x = left % step; x < camera.width; x += step) d += `M${x.toFixed(1)} 0V${camera.height}`;
  for (let y = top % step; y < camera.height; y += step) d += `M0 ${y.toFixed(1)}H${camera.width}`;
  return svg('path', { class: 'grid', d });
}

/** @param {number} units */
const round = (units) => Math.round(units * 64) / 64;
