// The colours of series, by the names of their CSS variables.

import { html } from "../html.js";

export const COLOURS = Array.from({ length: 8 }, (_, index) => `--series-${index + 1}`);
export const NEUTRAL = "--series-other";

export const swatch = (colour) =>
  html`<span class="swatch" .style=${`background: var(${colour})`}></span>`;

/** Colours for the busiest arms, by id. An arm that had one in `before` keeps it. */
export function colourArms(arms, before) {
  const busiest = new Set(
    arms.toSorted((a, b) => b.decisions - a.decisions).slice(0, COLOURS.length),
  );
  const ids = arms.filter((arm) => busiest.has(arm)).map((arm) => arm.id);
  const free = COLOURS.filter((colour) => !ids.some((id) => before.get(id) === colour));
  return new Map(ids.map((id) => [id, before.get(id) ?? free.shift()]));
}
