// Lays places out flat. A plane's x runs to the right and its y down, as on the screen.
// Longitudes count on past 180 in both directions, so that nothing is torn apart at the antimeridian.

/** @import { Place } from '../lib/types.js' */
/** @import { IndoorMap } from './types.js' */
/** @typedef {[x: number, y: number]} Point */

/**
 * @typedef {object} Plane
 * @property {number} widest how many units a view may be across
 * @property {(place: Place) => Point} point
 * @property {(point: Point) => Place} place
 * @property {(point: Point) => Point} confine where a view is centred that was asked to be centred on this point
 * @property {(point: Point) => number} metres in one unit, at that point
 * @property {(level: number | undefined) => boolean} shows whether things on that level belong on it; undefined is every level
 * @property {(centre: Point, metres: number) => string} circle a fence for the API, on the plane's level
 */

const radius = 6_371_008.8; // of the Earth, in metres
const degree = Math.PI / 180;
const widestIndoors = 100_000; // metres

/** The length of the equator, in metres. */
export const equator = 2 * Math.PI * radius;

/** How close to a pole a view can be centred. The pole itself is infinitely far away in Web Mercator. */
export const highestLatitude = 89.9;

/** @type {(value: number, limit: number) => number} */
const clamp = (value, limit) => Math.max(-limit, Math.min(limit, value));

/**
 * Web Mercator, with the world up to 85 degrees as a square of side 1. It repeats to the left and the right.
 * @type {Plane}
 */
export const outdoors = {
  widest: 1,
  point: ({ lat, lon }) => [lon / 360 + 0.5, 0.5 - Math.asinh(Math.tan(lat * degree)) / (2 * Math.PI)],
  place: ([x, y]) => ({ lat: Math.atan(Math.sinh((0.5 - y) * 2 * Math.PI)) / degree, lon: (x - 0.5) * 360 }),
  confine(point) {
    const { lat, lon } = outdoors.place(point);
    return outdoors.point({ lat: clamp(lat, highestLatitude), lon: wrap(lon) });
  },
  metres: (point) => equator * Math.cos(outdoors.place(point).lat * degree),
  shows: () => true,
  circle(centre, metres) {
    const { lat, lon } = outdoors.place(centre);
    return `circle:${lat.toFixed(7)},${wrap(lon).toFixed(7)},${roundedUp(metres)}`;
  },
};

/**
 * The same longitude, or difference of two, from -180 to 180.
 * @param {number} lon
 */
export const wrap = (lon) => lon - 360 * Math.round(lon / 360);

/**
 * A radius with room for the rounding of its circle's centre.
 * @param {number} metres
 */
const roundedUp = (metres) => (Math.min(metres, equator) + 0.1).toFixed(1);

/**
 * The way between two places along the surface, in metres.
 * @param {Place} a
 * @param {Place} b
 */
export function distance(a, b) {
  const haversine = Math.sin(((b.lat - a.lat) * degree) / 2) ** 2 + Math.cos(a.lat * degree) * Math.cos(b.lat * degree) * Math.sin(((b.lon - a.lon) * degree) / 2) ** 2;
  return 2 * radius * Math.asin(Math.min(1, Math.sqrt(haversine)));
}

/**
 * An indoor map in its own metres, with its y axis pointing up the screen.
 * @param {IndoorMap} map
 * @returns {Plane}
 */
export function indoors(map) {
  const north = radius * degree, east = north * Math.cos(map.lat * degree); // metres in a degree
  const cos = Math.cos(map.rotation * degree), sin = Math.sin(map.rotation * degree);
  return {
    widest: widestIndoors,
    point({ lat, lon }) {
      const e = (lon - map.lon) * east, n = (lat - map.lat) * north;
      return [e * cos + n * sin, e * sin - n * cos];
    },
    place: ([x, y]) => ({ lat: clamp(map.lat + (x * sin - y * cos) / north, 90), lon: map.lon + (x * cos + y * sin) / east }),
    confine: ([x, y]) => [clamp(x, widestIndoors), clamp(y, widestIndoors)],
    metres: () => 1,
    shows: (level) => (level ?? map.level) === map.level,
    circle: ([x, y], metres) => `map:${map.name},${x.toFixed(2)},${(-y).toFixed(2)},${roundedUp(metres)}`,
  };
}
