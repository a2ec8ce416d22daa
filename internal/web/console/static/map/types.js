// The shapes of what the map reads. /openapi.json has them in full.

/** @import { Place } from '../lib/types.js' */

/**
 * @typedef {{name: string, rings: [lon: number, lat: number][][], level?: number}} Shape
 * @typedef {Place & {name: string, rotation: number}} IndoorMap
 *
 * @typedef {object} Survey
 * @property {string} tiles
 * @property {string} attribution
 * @property {IndoorMap[]} maps
 * @property {Shape[]} areas
 * @property {Shape[]} zones
 * @property {Shape[]} subscription_fences
 * @property {Shape[]} message_fences
 * @property {(Place & {client: string, user?: string, device?: string, connected: boolean})[]} clients
 * @property {(Place & {topic: string, origin: string})[]} shared
 * @property {boolean} truncated
 *
 * @typedef {Place & {asset: string, count: number, radius: number}} Cluster asset is the first of them; radius is in metres
 * @typedef {{open: Cluster[], closed: Cluster[], truncated: boolean}} Clusters
 * @typedef {Place & {name: string, href: string}} EntityMark
 *
 * @typedef {{survey: Survey, assets: Clusters, entities: EntityMark[]}} Scene all that lies in an area
 */

export {};
