// Where nodes, clients, fences, entities and assets are: on the globe, or on one indoor map.

import { get } from '../lib/api.js';
import { html, show, svg } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { heading, key, link, select, soft } from '../lib/parts.js';
import { backdrop, gridStep, showsGrid } from '../map/backdrop.js';
import { Camera } from '../map/camera.js';
import { clusterSpacing } from '../map/markers.js';
import { equator, highestLatitude, indoors, outdoors, wrap } from '../map/plane.js';
import { things } from '../map/things.js';
import { Tiles } from '../map/tiles.js';
import { entitiesAround, mostMappedEntities } from './entities.js';

/** @import { Status, ViewMaker } from '../lib/types.js' */
/** @import { Point } from '../map/plane.js' */
/** @import { Clusters, Scene, Survey } from '../map/types.js' */

const site = 2000; // metres around an indoor map's origin that count as on it, for the first look
const settleTime = 200; // milliseconds after a move at which the address follows

/** @type {ViewMaker} */
export function map({ me, query }) {
  const land = svg('g'), fences = svg('g'), tiles = new Tiles(redraw);
  // Each kind of marker has an svg of its own, so that the most important can both lie on top and come first for the Tab key.
  const markers = { open: svg('svg', { class: 'markers open' }), others: svg('svg', { class: 'markers others' }), closed: svg('svg', { class: 'markers' }) };
  const surface = html('div', { class: 'surface', tabindex: 0, role: 'application', 'aria-label': 'Map. The arrow keys move it, + and - zoom, and Tab goes to its markers.' },
    svg('svg', {}, land, tiles.element, fences), Object.values(markers));
  const chooser = html('span'), legend = html('div', { class: 'legend row' }), remark = html('div', { class: 'remark', role: 'status' });
  const camera = new Camera(surface, outdoors, moved);
  /** @type {Scene | undefined} */
  let scene;
  /** @type {Status} */
  let status;
  let frame = 0, settling = 0, started = false, assetsKey = '', address = location.hash;

  function redraw() { frame ||= requestAnimationFrame(draw); }

  function moved() {
    if (document.activeElement?.matches('.markers .gone')) surface.focus();
    clearTimeout(settling);
    settling = setTimeout(updateAddress, settleTime);
    redraw();
  }

  function updateAddress() {
    if (!surface.isConnected || location.hash !== address) return; // The user has gone on to another view.
    const { lat, lon } = camera.plane.place(camera.centre), across = Number((camera.width * camera.resolution).toPrecision(5));
    history.replaceState(history.state, '', link('map', '', { map: query.map, lat: lat.toFixed(7), lon: wrap(lon).toFixed(7), across }));
    address = location.hash;
  }

  function draw() {
    frame = 0;
    if (!scene || !started || !surface.isConnected) return;
    camera.measure();
    const { survey } = scene, drawn = things(camera, scene), step = gridStep(camera);
    show(land, backdrop(camera));
    tiles.draw(camera, survey.tiles);
    show(fences, drawn.fences);
    show(markers.open, drawn.open);
    show(markers.others, drawn.others);
    show(markers.closed, drawn.closed);
    show(legend, key('Open assets', 'warn'), key('Closed assets and zones', 'plain'), shapedKey('Nodes', 'good diamond'),
      Boolean(status.ngsi?.length) && shapedKey('Entities', 'accent square'),
      me.admin && [key('Clients and their fences', 'second'), key('Fenced retained messages', 'bad')],
      survey.shared.length > 0 && shapedKey('Shared by other nodes', 'second triangle'),
      showsGrid(camera) && soft(`Grid ${step < 1000 ? `${step} m` : `${count(step / 1000)} km`}`),
      survey.tiles && survey.attribution && soft(survey.attribution));
    show(remark, tiles.failing && 'The tile server has failed, so the built-in map is shown. ', remarkOn(scene, me.admin));
  }

  /**
   * Reads what lies within a distance of a point, on the plane's level.
   * @param {Point} centre
   * @param {number} metres
   * @param {number} spacing metres within which assets are counted together
   */
  async function load(centre, metres, spacing) {
    const { plane } = camera, area = { within: plane.circle(centre, metres), spacing: spacing.toPrecision(2) };
    const wantedKey = JSON.stringify([area, status.ledger.seq]);
    const [survey, assets, entities] = await Promise.all([
      /** @type {Promise<Survey>} */ (get('v1/map', { within: area.within })),
      scene && assetsKey === wantedKey ? scene.assets : /** @type {Promise<Clusters>} */ (get('v1/map/assets', area)),
      plane.shows(0) ? entitiesAround(status.ngsi ?? [], plane.place(centre), metres) : [],
    ]);
    [scene, assetsKey] = [{ survey, assets, entities }, wantedKey];
    return scene;
  }

  async function showEverything() {
    const outside = camera.plane === outdoors;
    const points = pointsOf(camera, await (outside ? load([0.5, 0.5], equator / 2, 2000) : load([0, 0], site, 5)))
      .filter((point) => outside || Math.hypot(...point) < site);
    if (points.length) camera.fit(points, outside ? 2000 : 20);
    else camera.look(outside ? [0.5, 0.42] : [0, 0], outside ? equator : 100);
  }

  async function start() {
    /** @type {Survey} */
    const { maps } = await get('v1/map', { within: outdoors.circle([0.5, 0.5], 0) });
    if (maps.length) {
      const choice = select('map', { '': 'Outdoors', ...Object.fromEntries(maps.map(({ name }) => [name, `Indoors: ${name}`])) }, query.map);
      choice.ariaLabel = 'Map';
      choice.addEventListener('change', () => { location.hash = link('map', '', { map: choice.value }); });
      chooser.replaceChildren(choice);
    }
    const indoor = maps.find(({ name }) => name === query.map);
    camera.plane = indoor ? indoors(indoor) : outdoors;
    camera.measure();
    const lat = Number(query.lat), lon = Number(query.lon), across = Number(query.across);
    if (Number.isFinite(lat + lon + across)) camera.look(camera.point({ lat, lon }), across);
    else await showEverything();
    started = true;
  }

  /** @type {(label: string, text: string, act: () => void) => HTMLElement} */
  const control = (label, text, act) => Object.assign(html('button', { type: 'button', title: label, 'aria-label': label }, text), { onclick: act });
  const zoom = html('div', { class: 'zoom' },
    control('Zoom in', '+', () => camera.move([0, 0], 2)),
    control('Zoom out', '−', () => camera.move([0, 0], 0.5)),
    control('Show everything', '⌂', () => showEverything().catch(redraw))); // The next refresh reports the failure.
  surface.addEventListener('click', updateAddress); // Back from a marker's page returns to exactly this view.

  return {
    parts: [heading('Map', 'Drag to move, scroll to zoom', chooser), html('div', { class: 'card map' }, zoom, surface, remark, legend)],
    async refresh(latest) {
      status = latest;
      if (!started) await start();
      await load(camera.centre, 1.2 * camera.reach, clusterSpacing * camera.resolution);
      draw();
    },
  };
}

/** @type {(text: string, style: string) => HTMLElement} */
const shapedKey = (text, style) => html('span', { class: `key ${style}` }, text);

/**
 * The points that a view of everything must hold. Indoors, that leaves out what only passes by with a location in degrees.
 * @param {Camera} camera
 * @param {Scene} scene
 * @returns {Point[]}
 */
function pointsOf(camera, { survey, assets, entities }) {
  /** @type {(thing: {level?: number}) => boolean} */
  const belongs = ({ level }) => camera.plane === outdoors || level !== undefined;
  const vertices = [...survey.zones, ...survey.areas].filter(belongs).flatMap(({ rings }) => rings.flat())
    .filter(([, lat]) => Math.abs(lat) < highestLatitude).map(([lon, lat]) => ({ lat, lon }));
  const corners = [...assets.open, ...assets.closed].filter(belongs).flatMap((cluster) => {
    const [x, y] = camera.point(cluster), units = cluster.radius / camera.plane.metres([x, y]);
    return /** @type {Point[]} */ ([[x - units, y - units], [x + units, y + units]]);
  });
  const marked = [...survey.clients, ...survey.shared, ...entities].filter(belongs);
  return [...marked, ...vertices].map((place) => camera.point(place)).concat(corners);
}

/**
 * @param {Scene} scene
 * @param {boolean} admin
 */
function remarkOn({ survey, assets, entities }, admin) {
  if (survey.truncated || assets.truncated || entities.length >= mostMappedEntities) return 'There is more here than is drawn and counted. Zoom in to see the rest.';
  if (!admin) return 'Only admins see where clients are.';
  const lists = [survey.clients, survey.shared, survey.areas, survey.zones, survey.message_fences, survey.subscription_fences, assets.open, assets.closed, entities];
  return lists.every(({ length }) => length === 0) ? 'Nothing here has a location. A client gives its own by publishing LAT,LON to $geo/location.' : '';
}
