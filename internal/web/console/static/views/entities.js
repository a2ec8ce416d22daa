// The context entities of a tenant, and where they are for the map.

import { get } from '../lib/api.js';
import { html, show } from '../lib/dom.js';
import { count, cut } from '../lib/format.js';
import { exactJSON } from '../lib/json.js';
import { card, code, empty, field, heading, input, inset, link, notice, pager, search, soft, table } from '../lib/parts.js';
import { wrap } from '../map/plane.js';

/** @import { Place, Tenant, ViewMaker } from '../lib/types.js' */
/** @import { EntityMark } from '../map/types.js' */

/**
 * @typedef {{type: string, value: unknown, metadata: Record<string, {value: unknown} | undefined>}} Attribute
 * @typedef {{id: string, type: string}} Entity its other members are its attributes
 * @typedef {{coordinates?: number[][][][], geometry?: GeoJSON, features?: GeoJSON[]}} GeoJSON
 */

const pageSize = 50;
const shownAttributes = 6; // for each entity, unless only one is listed
const mappedTenants = 8;
export const mostMappedEntities = 200; // of each tenant in view

/** @type {ViewMaker} */
export function entities({ query }) {
  const results = html('div', { class: 'stack' }), offset = Number(query.after) || 0;
  const filters = search('entities', [
    field('Tenant', input('tenant', query.tenant, 'the first')), field('Type', input('type', query.type)),
    field('Id', input('id', query.id)), field('Query', input('q', query.q, 'temperature>20')),
  ]);
  return {
    parts: [heading('Entities', 'The context that NGSI-v2 clients keep on this node'), card('', inset(filters)), results],
    async refresh({ ngsi: tenants = [] }) {
      const tenant = query.tenant || tenants[0]?.tenant;
      /** @type {Entity[]} */
      const found = await get('v1/entities', { tenant, type: query.type, id: query.id, q: query.q, offset, limit: pageSize + 1 });
      const nothing = tenants.length
        ? empty('No entity matches', 'Only the entities that the ACL lets you read are listed.')
        : empty('There are no entities', 'Set listen.ngsi, and point an IoT Agent or any other client of Orion at it.');
      const next = found.length > pageSize ? String(offset + pageSize) : null;
      show(results,
        tenant === 'ledger' && notice('plain', 'These are assets as NGSI clients get them.', 'NGSI rounds numbers to about 16 digits. An asset’s own page has the ledger’s digits.'),
        card('', [found.length ? entityTable(found.slice(0, pageSize), tenant) : nothing, pager('entities', query, next)]),
        tenants.length > 0 && card('Tenants', tenantTable(tenants)));
    },
  };
}

/** @param {Entity} entity */
const attributesOf = ({ id, type, ...attributes }) => /** @type {[string, Attribute][]} */ (Object.entries(attributes));

/** @type {(tenant: string | undefined, entity: Entity) => string} */
const entityLink = (tenant, { id, type }) => link('entities', '', { tenant, type, id });

/**
 * @param {Entity[]} items
 * @param {string | undefined} tenant
 */
function entityTable(items, tenant) {
  const most = items.length === 1 ? Infinity : shownAttributes;
  /** @param {Entity} entity */
  function attributes(entity) {
    const all = attributesOf(entity);
    return [
      ...all.slice(0, most).map(([name, attribute]) => html('div', {}, soft(`${cut(name, 60)} `), code(cut(exactJSON(attribute, 'value'), 160)))),
      all.length > most && html('a', { href: entityLink(tenant, entity) }, `and ${count(all.length - most)} more`),
    ];
  }
  /** @param {Entity} entity */
  function links(entity) {
    const at = placeOf(entity);
    return [
      tenant === 'ledger' && html('div', {}, html('a', { href: link('assets', entity.id) }, 'Asset')),
      at && html('div', {}, html('a', { href: link('map', '', { ...at, across: 2000 }) }, 'On the map')),
    ];
  }
  return table(items, [
    ['Entity', (e) => [html('a', { href: entityLink(tenant, e) }, cut(e.id, 120)), html('div', {}, soft(cut(e.type, 60)))], 'text'],
    ['Attributes', attributes, 'text'],
    ['', links],
  ], (e) => entityLink(tenant, e));
}

/** @param {Tenant[]} tenants */
function tenantTable(tenants) {
  return table(tenants.slice(0, pageSize), [
    ['Tenant', ({ tenant }) => html('a', { href: link('entities', '', { tenant }) }, tenant), 'text'],
    ['Entities', (t) => count(t.entities), 'number'],
    ['Subscriptions', (t) => count(t.subscriptions), 'number'],
    ['Failing', (t) => count(t.failing_subscriptions), 'number'],
    ['Queued notifications', (t) => count(t.queued_notifications), 'number'],
  ], (t) => t.tenant);
}

/**
 * The first position of an entity's location, if it has one.
 * @param {Entity} entity
 */
function placeOf(entity) {
  const [, location] = attributesOf(entity).find(([, { type, value, metadata }]) =>
    /^geo:(json|point|line|box|polygon)$/.test(type) && value !== null && metadata.ignoreType?.value !== true) ?? [];
  if (!location) return undefined;
  const [lon = 0, lat = 0] = location.type === 'geo:json'
    ? coordinatesOf(/** @type {GeoJSON} */ (location.value))
    : String(location.value).split(',', 2).map(Number).reverse();
  return { lat, lon };
}

/** @type {(value?: GeoJSON) => number[]} */
const coordinatesOf = (value) => (value ? value.coordinates?.flat(3) ?? coordinatesOf(value.geometry ?? value.features?.[0]) : []);

/**
 * Reads the entities within a distance of a place. The ledger's are on the map as assets.
 * @param {Tenant[]} tenants
 * @param {Place} centre
 * @param {number} metres
 * @returns {Promise<EntityMark[]>}
 */
export async function entitiesAround(tenants, { lat, lon }, metres) {
  const near = { georel: `near;maxDistance:${Math.ceil(metres)}`, geometry: 'point', coords: `${lat.toFixed(7)},${wrap(lon).toFixed(7)}` };
  const mapped = tenants.filter(({ tenant, entities }) => tenant !== 'ledger' && entities > 0).slice(0, mappedTenants);
  const marks = await Promise.all(mapped.map(async ({ tenant }) => {
    /** @type {Entity[]} */
    const found = await get('v1/entities', { tenant, ...near, limit: mostMappedEntities });
    return found.flatMap((entity) => {
      const at = placeOf(entity);
      return at ? [{ name: entity.id, href: entityLink(tenant, entity), ...at }] : [];
    });
  }));
  return marks.flat();
}
