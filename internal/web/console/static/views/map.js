// Where nodes, clients, fences, entities and assets are: on the globe, or on one indoor map.

import { get } from '../lib/api.js';
import { html, show, svg } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { heading, key, link, select, soft } from '../lib/parts.js';
import { backdrop, gridStep } from '../map/backdrop.js';
import { Camera } from '../map/camera.js';
import { equator, indoors, outdoors } from '../map/plane.js';
import { ringsOn, things } from '../map/things.js';
import { entitiesAround, mostMappedEntities } from './entities.js';

/** @import { Asset, List, Survey, Tenant, ViewMaker } from '../lib/types.js' */
/** @import { EntityMark } from './entities.js' */

const mostAssets = 500; // in view
const site = 2000; // metres around an indoor map's origin that count as on it, for the first look

/** @type {ViewMaker} */
export function map({ me, query }) {
  const under = svg('g'), over = svg('g');
  const picture = svg('svg', { tabindex: 0, role: 'application', 'aria-label': 'Map. The arrow keys move it, and + and - zoom.' }, under, over);
  const chooser = html('span'), legend = html('div', { class: 'over legend row' }), remark = html('div', { class: 'over remark', hidden: true });
  const camera = new Camera(picture, outdoors, () => { frame ||= requestAnimationFrame(draw); });
  /** @type {Survey | undefined} */
  let survey;
  /** @type {List<Asset>} */
  let assets = { items: [], next: null };
  /** @type {Tenant[]} */
  let tenants = [];
  /** @type {EntityMark[]} */
  let entities = [];
  let frame = 0, closed = false, assetsKey = '';

  function draw() {
    frame = 0;
    if (!survey) return;
    camera.measure();
    const drawn = backdrop(camera, survey.tiles), step = gridStep(camera);
    show(under, drawn);
    show(over, things(camera, survey, assets.items, entities));
    show(legend, key('Nodes', 'good'), key('Assets', 'warn'), key('Zones', 'plain'), tenants.length > 0 && key('Entities', 'accent'),
      me.admin && [key('Clients and their fences', 'second'), key('Fenced retained messages', 'bad')],
      drawn[0]?.tagName === 'path' && soft(`· Grid ${step < 1000 ? `${step} m` : `${count(step / 1000)} km`}`),
      survey.tiles && survey.attribution && soft(`· ${survey.attribution}`));
    const said = remarkOn(survey, assets, entities, me.admin);
    remark.hidden = !said;
    show(remark, said);
  }

  /**
   * Reads what lies within a distance of a place.
   * @param {{lat: number, lon: number}} centre
   * @param {number} metres
   * @param {number} seq the ledger's
   */
  async function load({ lat, lon }, metres, seq) {
    const within = `circle:${lat.toFixed(7)},${lon.toFixed(7)},${Math.ceil(Math.min(metres, equator / 2))}`;
    /** @type {[Survey, List<Asset>]} */
    const both = await Promise.all([get('v1/map', { within }), assetsKey === within + seq ? assets : get('v1/assets', { within, limit: mostAssets })]);
    entities = await entitiesAround(tenants, { lat, lon }, metres);
    [survey, assets, assetsKey] = [...both, within + seq];
    return both[0];
  }

  function fit() {
    if (!survey) return;
    const { plane } = camera;
    /** @type {(thing: {level?: number}) => boolean} */
    const belongs = ({ level }) => plane === outdoors || (level !== undefined && plane.shows(level));
    const points = [
      ...[...survey.clients, ...assets.items.flatMap(({ location: at }) => at ?? [])].filter(belongs).map(plane.point),
      ...(plane === outdoors ? entities.map(plane.point) : []),
      ...[...survey.zones, ...survey.areas].filter(belongs).flatMap((shape) => ringsOn(plane, shape).flat()),
    ].filter((point) => plane === outdoors || Math.hypot(...point) < site);
    if (points.length) camera.fit(points, plane === outdoors ? 2000 : 20);
    else camera.look(plane === outdoors ? [0.5, 0.42] : [0, 0], plane === outdoors ? equator : 100);
  }

  /** @param {number} seq */
  async function start(seq) {
    const { maps } = await load({ lat: 0, lon: 0 }, equator, seq), indoor = maps.find(({ name }) => name === query.map);
    if (maps.length) {
      const choice = select('map', { '': 'Outdoors', ...Object.fromEntries(maps.map(({ name }) => [name, `Indoors: ${name}`])) }, query.map);
      choice.ariaLabel = 'Map';
      choice.addEventListener('change', () => { location.hash = link('map', '', { map: choice.value }); });
      chooser.replaceChildren(choice);
    }
    camera.plane = indoor ? indoors(indoor) : outdoors;
    camera.measure();
    const lat = Number(query.lat), lon = Number(query.lon), across = Number(query.across);
    if (Number.isFinite(lat + lon + across)) camera.look(camera.plane.point({ lat, lon }), across);
    else fit();
  }

  /** @type {(label: string, text: string, act: () => void) => HTMLElement} */
  const control = (label, text, act) => Object.assign(html('button', { type: 'button', title: label, 'aria-label': label }, text), { onclick: act });
  const zoom = html('div', { class: 'zoom' },
    control('Zoom in', '+', () => camera.move([0, 0], 2)),
    control('Zoom out', '−', () => camera.move([0, 0], 0.5)),
    control('Show everything', '⌂', () => load({ lat: 0, lon: 0 }, equator, -1).then(fit, fit)));

  return {
    parts: [heading('Map', 'Drag to move, scroll to zoom', chooser), html('div', { class: 'card map' }, picture, zoom, remark, legend)],
    async refresh({ ledger, ngsi = [] }) {
      tenants = ngsi;
      if (!survey) await start(ledger.seq);
      const centre = camera.plane.place(camera.centre), across = camera.width * camera.resolution;
      // Far out, a pixel is worth more away from the centre than at it.
      await load(centre, across > equator / 20 ? equator : 0.6 * Math.hypot(camera.width, camera.height) * camera.resolution, ledger.seq);
      if (closed) return;
      const here = link('map', '', { map: query.map, lat: centre.lat.toFixed(6), lon: centre.lon.toFixed(6), across: Math.round(across) });
      if (location.hash.startsWith('#/map') && new URLSearchParams(location.hash.split('?')[1]).get('map') === (query.map ?? null)) history.replaceState(null, '', here);
      draw();
    },
    close() { closed = true; },
  };
}

/**
 * @param {Survey} survey
 * @param {List<Asset>} assets
 * @param {EntityMark[]} entities
 * @param {boolean} admin
 */
function remarkOn(survey, assets, entities, admin) {
  if (survey.truncated || assets.next || entities.length >= mostMappedEntities) return 'There is more here than is drawn. Zoom in to see it all.';
  if (!admin) return 'Only admins see where clients are.';
  const nothing = [survey.clients, survey.areas, survey.zones, assets.items, entities].every(({ length }) => length === 0);
  return nothing ? 'Nothing here has a location. A client gives its own by publishing LAT,LON to $geo/location.' : '';
}
