// Says how each node, client, entity and cluster of assets is marked on the map, and where its link leads.

import { count } from '../lib/format.js';
import { link } from '../lib/parts.js';
import { extent } from './camera.js';
import { distance, outdoors } from './plane.js';

/** @import { Tone } from '../lib/parts.js' */
/** @import { Place } from '../lib/types.js' */
/** @import { Camera } from './camera.js' */
/** @import { Cluster, Scene, Shape } from './types.js' */

/**
 * @typedef {object} Marker
 * @property {string} key stays the same for as long as the marker stands for the same thing
 * @property {Place} place
 * @property {string} name
 * @property {string} [title] says more than the name
 * @property {string} href
 * @property {Tone} tone
 * @property {string} figure a path around 0,0
 * @property {number} [offset] how many pixels below the place the middle of the figure is
 * @property {string} [number] written on the figure
 */

/** How many pixels apart assets must be to get a marker each. */
export const clusterSpacing = 26;

const figures = {
  diamond: 'M0-9L9 0L0 9L-9 0z',
  circle: 'M-6 0a6 6 0 1012 0 6 6 0 10-12 0',
  triangle: 'M0-8L8 6H-8z',
  square: 'M-5-5h10v10H-5z',
};

/**
 * Lists the markers in the order of their importance.
 * @param {Camera} camera
 * @param {Scene} scene
 * @returns {Record<'open' | 'others' | 'closed', Marker[]>}
 */
export function markersOf(camera, { survey, assets, entities }) {
  /** @type {Marker[]} */
  const nodes = (camera.plane === outdoors ? survey.areas : []).map((area) => (
    { key: `node ${area.name}`, place: middleOf(area), name: area.name, href: link('network'), tone: 'good', figure: figures.diamond }));
  /** @type {Marker[]} */
  const shared = survey.shared.map(({ topic, origin, ...place }) => ({
    key: `topic ${topic}`, place, name: topic, title: `${topic}, shared by ${origin}`,
    href: link('messages', '', { topic }), tone: 'second', figure: figures.triangle,
  }));
  /** @type {Marker[]} */
  const clients = survey.clients.map(({ client, user, device, connected, ...place }) => ({
    key: JSON.stringify([client, device]), place, name: device ?? user ?? client,
    title: [device, user, user !== client && `${user || device ? 'client ' : ''}${client}`, !connected && 'away'].filter(Boolean).join(', '),
    href: link('clients', client), tone: connected ? 'second' : 'plain', figure: figures.circle,
  }));
  /** @type {Marker[]} */
  const context = entities.map(({ name, href, ...place }) => ({ key: href, place, name, href, tone: 'accent', figure: figures.square }));
  return {
    open: merged(camera, assets.open).map((cluster) => assetMarker(camera, cluster, false)),
    others: [...nodes, ...shared, ...clients, ...context],
    closed: merged(camera, assets.closed).map((cluster) => assetMarker(camera, cluster, true)),
  };
}

/** @param {Shape} shape */
function middleOf({ rings: [ring = []] }) {
  const [west, east] = extent(ring.map(([lon]) => lon)), [south, north] = extent(ring.map(([, lat]) => lat));
  return { lat: (south + north) / 2, lon: (west + east) / 2 };
}

/**
 * Joins the clusters whose markers would overlap. The node counts by cells, and neighbours can lie in different ones.
 * @param {Camera} camera
 * @param {Cluster[]} clusters
 */
function merged(camera, clusters) {
  /** @type {Map<string, Cluster[]>} by the square of the plane, a spacing wide, that they are in */
  const squares = new Map();
  return clusters.flatMap((cluster) => {
    const point = camera.point(cluster), [column = 0, row = 0] = point.map((units) => Math.floor((units * camera.scale) / clusterSpacing));
    const near = [-1, 0, 1].flatMap((dx) => [-1, 0, 1].flatMap((dy) => squares.get(`${column + dx} ${row + dy}`) ?? [])).find((other) => {
      const [x, y] = camera.point(other);
      return Math.hypot(x - point[0], y - point[1]) * camera.scale < clusterSpacing;
    });
    if (near) {
      near.count += cluster.count;
      near.radius = Math.max(near.radius, distance(near, cluster) + cluster.radius);
      return [];
    }
    const copy = { ...cluster };
    squares.set(`${column} ${row}`, [...(squares.get(`${column} ${row}`) ?? []), copy]);
    return [copy];
  });
}

/**
 * @param {Camera} camera
 * @param {Cluster} cluster
 * @param {boolean} closed
 * @returns {Marker}
 */
function assetMarker(camera, cluster, closed) {
  const number = cluster.count > 1 ? count(cluster.count) : '';
  const name = number ? `${number} ${closed ? 'closed' : 'open'} assets` : cluster.asset;
  const within = camera.plane.circle(camera.point(cluster), cluster.radius);
  return {
    key: `asset ${cluster.asset}`, place: cluster, name, title: closed && !number ? `${name}, closed` : name,
    href: number ? link('assets', '', { within, closed: String(closed) }) : link('assets', cluster.asset),
    tone: closed ? 'plain' : 'warn', number, ...pin(closed ? 1 : -1, number),
  };
}

/**
 * Open assets stand above their place and closed ones hang below it, so that both can be seen at one dock, with a client between.
 * @param {1 | -1} down
 * @param {string} number to be written on it, or ""
 */
function pin(down, number) {
  const radius = number ? 10 : 6.5, half = 3 * Math.max(0, number.length - 1);
  const tip = down * 4, near = down * 9, far = near + down * 2 * radius, arc = `A${radius} ${radius} 0 0 ${down > 0 ? 1 : 0}`;
  const body = `M${half} ${near}${arc} ${half} ${far}H${-half}${arc} ${-half} ${near}z`;
  return { figure: `${body}M0 ${tip}L4.5 ${near + down * 2}H-4.5z`, offset: near + down * radius };
}
