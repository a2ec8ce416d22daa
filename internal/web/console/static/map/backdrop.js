// What lies under the things on the map: the outline of the world, tiles if there are any, and a grid in metres.

import { roundUp } from '../lib/chart.js';
import { svg } from '../lib/dom.js';
import { outdoors } from './plane.js';

/** @import { Camera } from './camera.js' */

const worldUnits = 4096; // of world.svg
const finestOutline = 500; // metres in a pixel; closer than that, its coasts would mislead
const tileSize = 256;
const deepestTiles = 19;

/**
 * The side of a square of the grid, in metres.
 * @param {Camera} camera
 */
export const gridStep = (camera) => roundUp(60 * camera.resolution);

/**
 * @param {Camera} camera
 * @param {string} tiles a URL with {z}, {x} and {y}, or ""
 */
export function backdrop(camera, tiles) {
  if (camera.plane !== outdoors) return [grid(camera)];
  const [x, y] = camera.screen([0, 0]);
  const under = camera.resolution < finestOutline
    ? grid(camera)
    : svg('use', { class: 'land', href: 'console/world.svg#land', transform: `translate(${x} ${y}) scale(${camera.scale / worldUnits})` });
  return [under, ...(tiles ? tileImages(camera, tiles) : [])];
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

/**
 * @param {Camera} camera
 * @param {string} template
 */
function tileImages(camera, template) {
  const z = Math.max(0, Math.min(deepestTiles, Math.round(Math.log2(camera.scale / tileSize))));
  const size = camera.scale / 2 ** z, [left, top] = camera.screen([0, 0]);
  const images = [];
  for (let x = Math.max(0, Math.floor(-left / size)); x < 2 ** z && left + x * size < camera.width; x++) {
    for (let y = Math.max(0, Math.floor(-top / size)); y < 2 ** z && top + y * size < camera.height; y++) {
      const href = template.replace('{z}', String(z)).replace('{x}', String(x)).replace('{y}', String(y));
      images.push(svg('image', { href, x: left + x * size, y: top + y * size, width: size + 0.5, height: size + 0.5 }));
    }
  }
  return images;
}
