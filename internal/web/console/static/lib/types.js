// The shapes of views, and of the parts of the API's answers that the console reads. /openapi.json has them in full.

/** @import { Child } from './dom.js' */

/**
 * @typedef {object} View
 * @property {HTMLElement[]} parts its heading first
 * @property {(status: Status, readings: Reading[]) => void | Promise<void>} [refresh] called each second
 * @property {() => void} [close]
 *
 * @typedef {(at: {me: Me, subject: string, query: Record<string, string>}) => View} ViewMaker
 * @typedef {{add: HTMLElement, filters?: HTMLElement, read: () => Promise<Child | Child[]>}} Tab one list of the Users view
 * @typedef {{at: number, status: Status}} Reading at is in seconds
 */

/**
 * @template T
 * @typedef {{items: T[], next: string | null}} List
 */

/**
 * @typedef {{user: string, admin: boolean, auditor: boolean, needs_password: boolean}} Me
 * @typedef {{password: boolean, oidc: boolean, anonymous: boolean, user: string}} LoginState user is that of the cookie
 *
 * @typedef {object} Status
 * @property {string} node
 * @property {string} member
 * @property {string} version
 * @property {number} clients
 * @property {number} sessions
 * @property {number} subscriptions
 * @property {number} retained
 * @property {number} messages_received
 * @property {number} messages_sent
 * @property {number} queued
 * @property {number} queued_bytes
 * @property {number} dropped
 * @property {{cause: string, count: number}[]} drops
 * @property {boolean} disk_low
 * @property {{kind: string, address: string}[]} listeners
 * @property {Ledger} ledger
 * @property {Peer[]} peers
 * @property {Tenant[]} [ngsi]
 * @property {{address: string, role: 'active' | 'standby' | 'joining', self: boolean, connected: boolean, lag_entries: number, lag_seconds: number, problem?: string}[]} [replicas]
 * @property {Outbound[]} bridges
 * @property {Outbound[]} webhooks
 *
 * @typedef {object} Outbound
 * @property {string} name
 * @property {string} url
 * @property {boolean} connected
 * @property {string} since
 * @property {string} problem
 * @property {number} backlog
 * @property {number} backlog_bytes
 * @property {number} sent
 * @property {number} received
 * @property {number} dropped
 * @property {string} [last_drop]
 *
 * @typedef {object} Tenant
 * @property {string} tenant
 * @property {number} entities
 * @property {number} subscriptions
 * @property {number} failing_subscriptions
 * @property {number} queued_notifications
 *
 * @typedef {object} Ledger
 * @property {number} rules
 * @property {{rules: number, voted: string[], not_voted: string[], needed: number, not_ready: string[]}} [upgrade]
 * @property {boolean} listed
 * @property {boolean} [key_differs]
 * @property {{node: string, reason: string}[]} [incompatible]
 * @property {number} height
 * @property {number} seq
 * @property {string} app_hash
 * @property {boolean} quorum
 * @property {boolean} catching_up
 * @property {boolean} validator
 * @property {number} members
 * @property {number} survives
 * @property {number} waiting
 * @property {{member: string, node: string, height: number}[]} evidence
 * @property {string} [failure]
 * @property {number} [pruned_to]
 * @property {{network: string, state: string, outgoing: number, incoming: number, problem?: string}[]} [links]
 * @property {string} [stalled]
 * @property {string} [clock]
 *
 * @typedef {object} Peer
 * @property {string} node
 * @property {string} [version]
 * @property {boolean} connected
 * @property {string} since
 * @property {string} [problem]
 * @property {number} backlog
 * @property {number} messages_sent
 * @property {number} messages_received
 * @property {number} messages_dropped
 * @property {number} messages_offline
 *
 * @typedef {object} Session
 * @property {string} client
 * @property {string} user
 * @property {boolean} connected
 * @property {boolean} persistent
 * @property {string} [remote]
 * @property {string} [protocol]
 * @property {string} [listener]
 * @property {string} [left]
 * @property {string} [left_reason]
 * @property {{filter: string, qos: number}[]} subscriptions
 * @property {number} subscription_count
 * @property {number} queued
 * @property {number} queued_bytes
 * @property {number} in_flight
 *
 * @typedef {{name: string, roles: string[], groups: string[], disabled: boolean, has_password: boolean, client_id?: string}} User
 * @typedef {{name: string, rules: {topic: string, access: string}[], acls: {acltype: string, topic: string, allow: boolean}[]}} Role
 * @typedef {{client?: string, user?: string, address?: string, until?: string, reason?: string}} Ban
 * @typedef {{topic: string, qos: number, size: number, payload?: string, payload_base64?: string, message_id: string, origin?: string, expires?: string}} Retained
 */

/**
 * @typedef {object} Network
 * @property {string} network
 * @property {{name: string}[]} members
 * @property {NetworkNode[]} nodes
 * @property {{admit?: {member: string}, expel?: string, link?: {network: string}, unlink?: string, voters: string[], needed: number, expires: string}[]} votes
 * @property {{service: string, actors: string[]}[]} services
 * @property {Model[]} models
 *
 * @typedef {{name: string, member: string, mesh: string, follower: boolean, power: number}} NetworkNode
 * @typedef {{type: string, revision: number, initial?: string, transitions?: Transition[], custody?: Handover[]}} Model
 * @typedef {{from: string, to: string, by?: string | string[], holder?: string, confirm_by?: string}} Transition
 * @typedef {{to: string | string[], state?: string, sets?: string}} Handover
 *
 * @typedef {object} Asset
 * @property {string} asset
 * @property {string} type
 * @property {number} version
 * @property {string} state
 * @property {boolean} closed
 * @property {string} holder
 * @property {unknown} data
 * @property {Place | null} location
 * @property {{to: string[]} | null} offer
 * @property {{expires: string} | null} lease
 * @property {{confirm_by: string, state?: string, data?: unknown} | null} pending
 * @property {string} created
 * @property {string} updated
 * @property {number} [model]
 * @property {{network: string, to?: string[], expires: string}} [export]
 * @property {{network: string, asset: string, holder: string}} [origin]
 * @property {string} [moved_to]
 * @property {string} [parent]
 * @property {number} [contains]
 * @property {Record<string, Private>} [private]
 * @property {Record<string, Private>} [files]
 * @property {Record<string, string>} [aliases] actors by alias
 *
 * @typedef {{readers?: string[], value?: unknown, missing?: boolean, erased?: boolean, size?: number, seq?: number}} Private
 *
 * @typedef {object} AssetEvent
 * @property {number} version
 * @property {string} time
 * @property {string} op
 * @property {string} actor
 * @property {{message?: unknown, network?: string, holder?: string, code?: string, asset?: string, assets?: string[]}} body
 * @property {Record<string, Private>} [private]
 * @property {Record<string, Private>} [files]
 * @property {Record<string, string>} [aliases]
 */

/** @typedef {{lat: number, lon: number, level?: number}} Place */

/**
 * @typedef {object} AuditRecord
 * @property {number} seq
 * @property {string} time
 * @property {string} action
 * @property {string} outcome
 * @property {string} reason
 * @property {string} [detail]
 * @property {string} client
 * @property {string} user
 * @property {string} topic
 * @property {number} [qos]
 * @property {number} [size]
 * @property {string} [message]
 * @property {string} [origin]
 * @property {Recipient[]} [recipients]
 * @property {Hop[]} [peers]
 * @property {boolean} [retain]
 * @property {string} [address]
 * @property {number} [count]
 *
 * @typedef {{node: string, outcome: string, reason?: string}} Hop
 * @typedef {{client: string, user: string, group?: string, qos: number, outcome: string, reason?: string}} Recipient
 * @typedef {{answers: Answer[], unanswered: {node: string, reason: string}[]}} Trace
 *
 * @typedef {object} Answer
 * @property {string} member
 * @property {string} node
 * @property {boolean} known
 * @property {boolean} disclosed
 * @property {Record<string, number> | null} outcomes
 * @property {AuditRecord[] | null} records
 */

export {};
