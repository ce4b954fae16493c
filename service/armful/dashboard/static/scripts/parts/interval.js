// Estimates and their intervals, drawn small on a scale that they share.

import { range } from "../format.js";
import { html, nothing, svg } from "../html.js";

/** Maps `numbers`, and all between them, to a position across the drawing. */
export function scaleOf(numbers) {
  const low = numbers.reduce((a, b) => Math.min(a, b), Infinity);
  const high = numbers.reduce((a, b) => Math.max(a, b), -Infinity);
  return (number) => {
    const part = high > low ? (number - low) / (high - low) : 0.5;
    return `${100 * Math.min(Math.max(part, 0), 1)}%`;
  };
}

/** It repeats figures that are given as text beside it, so screen readers skip it. */
export function intervalPlot({ value, interval, scale, colour, zero = false }) {
  const [low, high] = (interval ?? []).map(scale);
  return html`
    <svg class="interval" aria-hidden="true" .style=${`color: var(${colour})`}>
      <line class="track" x1="0" x2="100%" y1="50%" y2="50%" />
      ${interval ? svg`<line class="span" x1=${low} x2=${high} y1="50%" y2="50%" />` : nothing}
      ${zero ? svg`<line class="zero" x1=${scale(0)} x2=${scale(0)} y1="0" y2="100%" />` : nothing}
      ${value == null ? nothing : svg`<circle cx=${scale(value)} cy="50%" r="4.5" />`}
    </svg>
  `;
}

/** A bar filled to `part`, from 0 to 1. */
export const bar = (part, colour) => html`
  <span class="bar" aria-hidden="true">
    <span .style=${`width: ${100 * part}%; background: var(${colour})`}></span>
  </span>
`;

/** An interval in words, to go under its estimate. */
export const within = (interval, format) =>
  interval ? html` <small>${range(interval, format)}</small>` : nothing;
