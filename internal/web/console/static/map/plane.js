// Lays places out flat. A plane's x runs to the right and its y down, as on the screen.

/** @import { IndoorMap, Place } from '../lib/types.js' */
/** @typedef {[x: number, y: number]} Point */

/**
 * @typedef {object} Plane
 * @property {(place: Place) => Point} point
 * @property {(point: Point) => Place} place
 * @property {(point: Point) => number} metres in one unit, at that point
 * @property {(level: number | undefined) => boolean} shows whether things on that level belong on it
 */

const radius = 6_371_008.8; // of the Earth, in metres
const degree = Math.PI / 180;

/** The length of the equator, in metres. */
export const equator = 2 * Math.PI * radius;

/**
 * Web Mercator, with the world as a square of side 1.
 * @type {Plane}
 */
export const outdoors = {
  point: ({ lat, lon }) => [lon / 360 + 0.5, 0.5 - Math.asinh(Math.tan(Math.max(-85, Math.min(85, lat)) * degree)) / (2 * Math.PI)],
  place: ([x, y]) => ({ lat: Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) / degree, lon: wrap((x - 0.5) * 360) }),
  metres: (point) => equator * Math.cos(outdoors.place(point).lat * degree),
  shows: () => true,
};

/**
 * The same longitude, or difference of two, from -180 to 180.
 * @param {number} lon
 */
export const wrap = (lon) => lon - 360 * Math.round(lon / 360);

/**
 * An indoor map in its own metres, with its y axis pointing up the screen.
 * @param {IndoorMap} map
 * @returns {Plane}
 */
export function indoors(map) {
  const north = radius * degree, east = north * Math.cos(map.lat * degree); // metres in a degree
  const cos = Math.cos(map.rotation * degree), sin = Math.sin(map.rotation * degree);
  return {
    point({ lat, lon }) {
      const e = wrap(lon - map.lon) * east, n = (lat - map.lat) * north;
      return [e * cos + n * sin, e * sin - n * cos];
    },
    place: ([x, y]) => ({ lat: Math.max(-90, Math.min(90, map.lat + (x * sin - y * cos) / north)), lon: wrap(map.lon + (x * cos + y * sin) / east) }),
    metres: () => 1,
    shows: (level) => (level ?? map.level) === map.level,
  };
}
