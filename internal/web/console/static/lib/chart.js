// Draws rates over the last minutes.

import { html, svg } from './dom.js';
import { rate } from './format.js';

/** @import { Tone } from './parts.js' */
/** @typedef {{tone: Tone, points: {age: number, value: number}[]}} Series age is in seconds */

/**
 * The least of 1, 2, 5, 10, 20 and so on that is at least n.
 * @param {number} n
 */
export function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return power * ([1, 2, 5].find((step) => step * power >= n) ?? 10);
}

/**
 * @param {string} label
 * @param {Series[]} series
 * @param {number} span seconds
 */
export function lineChart(label, series, span) {
  const top = roundUp(Math.max(2, ...series.flatMap(({ points }) => points.map(({ value }) => value))));
  const lines = series.flatMap(({ tone, points }) => {
    if (points.length < 2) return [];
    const xs = points.map(({ age }) => (100 * (1 - age / span)).toFixed(2));
    const d = `M${points.map(({ value }, i) => `${xs[i]} ${(100 * (1 - value / top)).toFixed(2)}`).join('L')}`;
    return [svg('path', { class: `under ${tone}`, d: `${d}V100H${xs[0]}z` }), svg('path', { class: `series ${tone}`, d })];
  });
  return html('div', { class: 'chart' },
    html('div', {}, [top, top / 2, 0].map((value) => html('span', {}, rate(value)))),
    svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': label },
      svg('path', { d: 'M0 0H100M0 50H100M0 100H100' }), lines),
    html('div', {}, html('span', {}, `${Math.round(span)} s ago`), html('span', {}, 'now')));
}
