// Draws a process model: its states from the top down, by their distance from the first.

import { svg } from './dom.js';
import { cut } from './format.js';

/** @import { Model, Transition } from './types.js' */

const box = { width: 132, height: 30 };
const step = { x: 156, y: 66 };
const margin = { left: 56, right: 150, y: 8 }; // room for arrows that go back, and for labels

/** @param {Model} model */
function rowsOf({ initial, transitions = [] }) {
  const rows = [];
  const seen = new Set([initial]);
  for (let row = initial ? [initial] : []; row.length; ) {
    rows.push(row);
    const reached = transitions.filter(({ from }) => row.includes(from)).map(({ to }) => to);
    row = [...new Set(reached)].filter((state) => !seen.has(state) && seen.add(state));
  }
  return rows;
}

/** @param {Transition} transition */
const conditions = ({ by, confirm_by }) => [by && `by ${[by].flat().join(', ')}`, confirm_by && `${confirm_by} confirms`].filter(Boolean).join('; ');

/**
 * @param {Model} model
 * @param {string} current the asset's state
 * @param {string[]} passed the states that it has been in, in order
 */
export function modelDiagram(model, current, passed) {
  const rows = rowsOf(model);
  const centres = new Map(rows.flatMap((row, y) => row.map((state, x) =>
    [state, { x: margin.left + box.width / 2 + x * step.x, y: margin.y + box.height / 2 + y * step.y }])));

  const edges = (model.transitions ?? []).flatMap((transition) => {
    const a = centres.get(transition.from), b = centres.get(transition.to);
    if (!a || !b) return [];
    const taken = passed.some((state, i) => state === transition.from && passed[i + 1] === transition.to);
    const said = conditions(transition);
    return [
      svg('path', { class: `edge ${taken ? 'accent' : 'plain'}`, d: arrow(a, b), 'marker-end': 'url(#arrow)' },
        svg('title', {}, `${transition.from} → ${transition.to} ${said}`)),
      said !== '' && b.y > a.y && svg('text', { class: 'soft aside', x: b.x + 10, y: b.y - box.height / 2 - 13 }, cut(said, 32)),
    ];
  });
  const states = [...centres].map(([state, { x, y }]) =>
    svg('g', { class: state === current ? 'accent current' : passed.includes(state) ? 'accent' : 'plain' },
      svg('title', {}, state),
      svg('rect', { x: x - box.width / 2, y: y - box.height / 2, ...box, rx: box.height / 2 }),
      svg('text', { x, y }, cut(state, 18))));

  const width = margin.left + box.width + margin.right + (Math.max(1, ...rows.map((row) => row.length)) - 1) * step.x;
  const height = 2 * margin.y + box.height + Math.max(0, rows.length - 1) * step.y + 24;
  return svg('svg', { class: 'diagram', viewBox: `0 0 ${width} ${height}`, width, role: 'img', 'aria-label': `States: ${rows.flat().join(', ')}. Now ${current}.` },
    svg('marker', { id: 'arrow', viewBox: '0 0 8 8', refX: 7, refY: 4, markerWidth: 5, markerHeight: 5, orient: 'auto' }, svg('path', { d: 'M0 0L8 4L0 8z' })),
    edges, states);
}

/**
 * @param {{x: number, y: number}} a
 * @param {{x: number, y: number}} b
 */
function arrow(a, b) {
  const half = box.height / 2, left = box.width / 2;
  if (b.y > a.y) {
    const middle = (a.y + b.y) / 2;
    return `M${a.x} ${a.y + half}C${a.x} ${middle} ${b.x} ${middle - 10} ${b.x} ${b.y - half}`;
  }
  if (b.y === a.y && b.x !== a.x) {
    const side = Math.sign(b.x - a.x) * 40;
    return `M${a.x + side} ${a.y + half}Q${(a.x + b.x) / 2} ${a.y + half + 30} ${b.x - side} ${b.y + half}`;
  }
  const out = Math.min(a.x, b.x) - left - Math.min(margin.left, 30 + (a.y - b.y) / 10);
  return `M${a.x - left} ${a.y + 3}C${out} ${a.y + 14} ${out} ${b.y - 14} ${b.x - left} ${b.y - 3}`;
}
