// Members and their nodes, this node's links to them and to other systems, and open votes.

import { get } from '../lib/api.js';
import { html, show, svg } from '../lib/dom.js';
import { age, count, cut } from '../lib/format.js';
import { badge, card, code, empty, facts, heading, inset, key, soft, table, time } from '../lib/parts.js';
import { cause, networksCard, outboundCard, replicasCard } from './connections.js';
import { survival } from './health.js';

/** @import { Ledger, Network, NetworkNode, Peer, Status, ViewMaker } from '../lib/types.js' */
/** @typedef {NetworkNode & {own: boolean, peer?: Peer, version?: string}} Row */

const mostDrawn = 16; // nodes; the table lists them all

/** @type {ViewMaker} */
export function network({ me }) {
  const top = html('div', {}, heading('Network', '')), body = html('div', { class: 'stack' });
  return {
    parts: [top, body],
    async refresh(status) {
      /** @type {Network} */
      const net = await get('v1/network');
      const rows = rowsOf(net, status);
      show(top, heading('Network', survival(status)));
      show(body,
        card('Nodes', nodeTable(rows), code(net.network)),
        replicasCard(status), outboundCard('Bridge', status.bridges, me.admin), outboundCard('Webhook', status.webhooks, me.admin), networksCard(status.ledger),
        html('div', { class: 'columns' },
          card('Links from this node',
            rows.length > 1 ? inset(linkDiagram(rows)) : empty('This node is alone', 'Four members make a ledger that survives the loss of one. Try it on this machine:', 'waybill testnet --dir net --nodes 4'),
            rows.length > 1 && html('span', {}, key('Linked', 'good'), key('Not linked', 'bad'))),
          html('div', { class: 'stack' }, votesCard(net), upgradeCard(status.ledger), servicesCard(net))));
    },
  };
}

/**
 * @param {Network} net
 * @param {Status} status
 * @returns {Row[]} this node first
 */
function rowsOf(net, status) {
  const peers = new Map(status.peers.map((peer) => [peer.node, peer]));
  return net.nodes.map((node) => {
    const own = node.name === status.node, peer = peers.get(node.name);
    return { ...node, own, peer, version: own ? status.version : peer?.version };
  }).sort((a, b) => Number(b.own) - Number(a.own));
}

/** @param {Row[]} rows */
function nodeTable(rows) {
  const power = rows.reduce((sum, row) => sum + row.power, 0);
  return table(rows, [
    ['Node', (row) => [html('strong', {}, row.name), soft(` of ${row.member}`)]],
    ['Link', linkState, 'text'],
    ['Role', (row) => (row.power ? ['Validator ', soft(`${Math.round((100 * row.power) / power)}% of the power`)] : row.follower ? 'Follower' : 'Catching up')],
    ['Address', (row) => (row.mesh ? code(row.mesh) : soft('Dials out only'))],
    ['Version', ({ version }) => version && cut(version, 24)],
    ['Backlog', ({ peer }) => peer && count(peer.backlog), 'number'],
    ['Sent', ({ peer }) => peer && count(peer.messages_sent), 'number'],
    ['Received', ({ peer }) => peer && count(peer.messages_received), 'number'],
  ]);
}

/** @param {Row} row */
function linkState({ own, peer }) {
  if (own) return badge('This node', 'accent');
  if (!peer) return badge('Not linked', 'bad');
  return [peer.connected ? badge('Linked', 'good') : badge('Not linked', 'bad'), soft(` for ${age(peer.since)}`),
    cause(!peer.connected && (peer.problem ?? 'Neither node has reached the other yet.'))];
}

/** @param {Row[]} all */
function linkDiagram(all) {
  const rows = all.slice(0, mostDrawn), radius = rows.length > 9 ? 22 : 30;
  const placed = rows.map((row, i) => {
    const turn = 2 * Math.PI * ((i - 1) / (rows.length - 1)) + Math.PI / (rows.length > 3 ? 2 : 1), far = i === 0 ? 0 : 1;
    return { row, x: far * 170 * Math.cos(turn), y: -far * 110 * Math.sin(turn), tone: row.own ? 'accent' : row.peer?.connected ? 'good' : 'bad' };
  });
  const bottom = Math.max(...placed.map(({ y }) => y)) + radius + 24, top = Math.min(...placed.map(({ y }) => y)) - radius - 4;
  return svg('svg', { class: 'diagram', viewBox: `-230 ${top} 460 ${bottom - top}`, width: 460, role: 'img', 'aria-label': 'The links of the table above' },
    placed.slice(1).map(({ x, y, tone }) => svg('path', { class: `edge ${tone} ${tone === 'bad' ? 'broken' : ''}`, d: `M0 0L${x} ${y}` })),
    placed.map(({ row, x, y, tone }) => svg('g', { class: tone },
      svg('title', {}, `${row.member} / ${row.name}`),
      svg('circle', { cx: x, cy: y, r: radius }),
      svg('text', { x, y: y - 6 }, cut(row.name, 9)),
      svg('text', { class: 'soft', x, y: y + 8 }, cut(row.member, 9)),
      Boolean(row.peer?.backlog) && svg('text', { class: 'soft', x, y: y + radius + 11 }, `${count(row.peer?.backlog ?? 0)} waiting`))));
}

/** @param {Network} net */
function votesCard({ votes }) {
  return card('Votes on members and links', votes.length
    ? table(votes, [
      ['Question', question, 'text'],
      ['In favour', (vote) => [`${vote.voters.length} of ${vote.needed} `, soft(vote.voters.join(', '))], 'text'],
      ['Lapses', (vote) => time(vote.expires), 'number']])
    : empty('No vote is open', 'Members vote to admit or expel a member.', 'waybill network admit CARD'));
}

/** @param {Ledger} ledger */
function upgradeCard({ rules, upgrade }) {
  return upgrade && card(`Upgrade to rules ${upgrade.rules}`, facts({
    'In favour': upgrade.needed > 0 && [`${upgrade.voted.length} of ${upgrade.needed} `, soft(upgrade.voted.join(', '))],
    'Not voted': upgrade.not_voted.join(', '),
    'Not ready': upgrade.not_ready.join(', '),
    'Vote with': upgrade.needed > 0 && code('waybill network upgrade'),
  }), soft(`Rules ${rules} are in force`));
}

/** @param {Network} net */
function servicesCard({ services }) {
  return services.length > 0 && card('Services', table(services, [
    ['Service', ({ service }) => code(service), 'text'],
    ['Offered by', ({ actors }) => cut(actors.join(', '), 200), 'text']]));
}

/** @param {Network['votes'][number]} vote */
function question({ admit, expel, link, unlink }) {
  if (link || unlink) return link ? `Link ${link.network}` : `Unlink ${unlink}`;
  return admit ? `Admit ${admit.member}` : `Expel ${expel}`;
}
