// Draws a process model with the path that an asset has taken through it. Each state has a row of its own, with its
// transitions written under it, so that the drawing is as wide as a phone however much the model branches.

import { svg } from './dom.js';
import { count, cut } from './format.js';

/** @import { StateChange } from '../asset/history.js' */
/** @import { Model } from './types.js' */

/**
 * @typedef {object} Edge
 * @property {string} from
 * @property {string} to
 * @property {string[]} conditions one for each rule that allows it; none if only the ledger makes it, as when a lease runs out
 * @property {number} taken how often
 */

const width = 340;
const box = { width: 170, height: 30 };
const gap = 22; // under a state and its lines
const line = { height: 15, letter: 5.9, indent: 34 };
const lane = { width: 11, widest: 88, clearance: 10 }; // of the arrows that pass other states, on the left

/**
 * @param {Model} model
 * @param {StateChange[]} path at least one; the last is the state that the asset is in
 */
export function modelDiagram(model, path) {
  const edges = edgesOf(model, path), leaving = Map.groupBy(edges, ({ from }) => from);
  const passed = new Set(path.map(({ state }) => state)), current = path.at(-1)?.state;
  const setByHandover = (model.custody ?? []).flatMap(({ sets }) => sets ?? []);
  const states = inOrder([model.initial ?? '', ...passed, ...setByHandover, ...leaving.keys()], leaving);
  const rows = new Map(states.map((state, row) => [state, row]));
  /** @param {string} state */
  const rowOf = (state) => rows.get(state) ?? 0;
  /** @param {Edge} edge */
  const isStraight = ({ from, to }) => rowOf(to) === rowOf(from) + 1;

  const lanes = lanesOf(edges.filter((edge) => !isStraight(edge)), rowOf), laneCount = Math.max(-1, ...lanes.values()) + 1;
  const laneWidth = Math.min(lane.width, lane.widest / laneCount), left = laneCount ? lane.clearance + laneCount * laneWidth + 2 : 2;
  const longestLine = Math.floor((width - left - line.indent) / line.letter);

  let height = 2;
  /** @type {Map<string, number>} */
  const tops = new Map();
  const drawnStates = states.map((state) => {
    const top = height, ways = leaving.get(state) ?? [];
    const lines = ways.flatMap((edge) => wrapped(caption(edge, ways.length > 1 || !isStraight(edge)), longestLine).map((text) => ({ text, edge })));
    tops.set(state, top);
    height += box.height + lines.length * line.height + gap;
    return svg('g', { class: state === current ? 'accent current' : passed.has(state) ? 'accent' : 'plain' },
      svg('title', {}, state),
      svg('rect', { x: left, y: top, ...box, rx: 8 }),
      svg('text', { x: left + box.width / 2, y: top + box.height / 2 }, cut(state, 22)),
      lines.map(({ text, edge }, i) =>
        svg('text', { class: edge.taken ? 'caption taken' : 'caption', x: left + line.indent, y: top + box.height + 13 + i * line.height }, text)));
  });

  /** @param {Edge} edge */
  function arrow(edge) {
    const from = tops.get(edge.from) ?? 0, to = tops.get(edge.to) ?? 0;
    if (isStraight(edge)) return `M${left + 20} ${from + box.height}V${to}`;
    const start = from + box.height - 8, end = to + 8, turn = Math.sign(end - start) * 6;
    const x = left - lane.clearance - ((lanes.get(edge.from) ?? 0) + 1) * laneWidth;
    return `M${left} ${start}H${x + 6}q-6 0-6 ${turn}V${end - turn}q0 ${turn} 6 ${turn}H${left}`;
  }
  // The edges that were taken are drawn last, and so lie on top.
  const drawnEdges = edges.toSorted((a, b) => a.taken - b.taken).map((edge) =>
    svg('path', { class: `edge ${edge.taken ? 'accent' : 'plain'}${edge.conditions.length ? '' : ' broken'}`, d: arrow(edge), 'marker-end': 'url(#arrow)' },
      svg('title', {}, `${edge.from} → ${edge.to}`)));

  const description = `The asset has been in the states ${[...passed].join(', ')}, and is in ${current}. The model has ${states.join(', ')}.`;
  return svg('svg', { class: 'diagram process', viewBox: `0 0 ${width} ${height - gap + 8}`, width, role: 'img', 'aria-label': description },
    svg('marker', { id: 'arrow', viewBox: '0 0 8 8', refX: 8, refY: 4, markerUnits: 'userSpaceOnUse', markerWidth: 8, markerHeight: 8, orient: 'auto' },
      svg('path', { d: 'M0 0L8 4L0 8z' })),
    drawnEdges, drawnStates);
}

/**
 * Lists the changes of state that the model allows, and any others that the asset has made.
 * @param {Model} model
 * @param {StateChange[]} path
 */
function edgesOf({ transitions = [], custody = [] }, path) {
  /** @type {Map<string, Edge>} */
  const edges = new Map();
  /** @type {(from: string, to: string) => Edge} */
  function edge(from, to) {
    const key = JSON.stringify([from, to]), found = edges.get(key) ?? { from, to, conditions: [], taken: 0 };
    edges.set(key, found);
    return found;
  }
  for (const { from, to, by, holder, confirm_by: confirmer } of transitions) {
    const conditions = [by && `by ${[by].flat().join(' or ')}`, holder && `by ${holder} as holder`, confirmer && `${confirmer} confirms`];
    edge(from, to).conditions.push(conditions.filter(Boolean).join(', '));
  }
  path.forEach(({ state, gap: followsPruned }, i) => {
    const previous = path[i - 1];
    if (previous && !followsPruned) edge(previous.state, state).taken++;
  });
  for (const { state, sets, to } of custody) {
    // A handover that is allowed in any state is drawn only where the asset has changed to the state that it sets.
    const made = state && sets ? [edge(state, sets)] : [...edges.values()].filter((e) => e.to === sets && !e.conditions.length);
    for (const { conditions } of made) conditions.push(`when ${[to].flat().join(' or ')} accepts`);
  }
  return [...edges.values()];
}

/**
 * Orders states so that as many edges as possible point down: in reverse postorder of a depth-first search.
 * @param {string[]} starts
 * @param {Map<string, Edge[]>} leaving
 */
function inOrder(starts, leaving) {
  const seen = new Set();
  /** @type {(state: string) => string[]} */
  function postorder(state) {
    if (seen.has(state)) return [];
    seen.add(state);
    return [...(leaving.get(state) ?? []).toReversed().flatMap(({ to }) => postorder(to)), state];
  }
  return starts.flatMap((state) => postorder(state).reverse());
}

/**
 * Gives the edges that leave a state one lane together. States share a lane if their edges pass different rows.
 * @param {Edge[]} edges
 * @param {(state: string) => number} rowOf
 */
function lanesOf(edges, rowOf) {
  const spans = [...Map.groupBy(edges, ({ from }) => from)].map(([state, ways]) => {
    const rows = [state, ...ways.map(({ to }) => to)].map(rowOf);
    return { state, first: Math.min(...rows), last: Math.max(...rows), lane: -1 };
  }).sort((a, b) => a.last - a.first - (b.last - b.first));
  for (const span of spans) {
    const used = new Set(spans.filter(({ first, last }) => first <= span.last && last >= span.first).map((other) => other.lane));
    while (used.has(span.lane)) span.lane++;
  }
  return new Map(spans.map((span) => [span.state, span.lane]));
}

/**
 * @param {Edge} edge
 * @param {boolean} withTarget
 */
function caption({ to, conditions, taken }, withTarget) {
  const condition = conditions.length ? conditions.filter(Boolean).join('; or ') : 'by the ledger';
  return [withTarget && `→ ${to}`, condition, taken > 1 && `${count(taken)} times`].filter(Boolean).join(' · ');
}

/**
 * Breaks a text into lines at its spaces, and indents all but the first.
 * @param {string} text
 * @param {number} length
 */
const wrapped = (text, length) =>
  (text.match(new RegExp(`\\S.{0,${length - 3}}(?=\\s|$)|\\S{${length - 2}}`, 'g')) ?? []).map((part, i) => (i ? `  ${part}` : part));
