// Which parts of the context matter.

import { html, nothing } from "../html.js";
import { card, placeholder } from "../parts/card.js";
import { bar } from "../parts/interval.js";
import { swatch } from "../parts/palette.js";
import { tastesCards } from "./tastes.js";

export function featuresCard({ experiment, report, colours }) {
  if (report.features[0]?.fields) return tastesCards({ experiment, report });
  const models = report.features.filter(
    ({ arm, weights }) => weights.length && (arm == null || colours.has(arm)),
  );
  const sizes = models.flatMap(({ weights }) => weights.map(({ weight }) => Math.abs(weight)));
  const largest = Math.max(...sizes);
  const effect = ({ feature, weight }) => html`
    <li>
      <bdi>${feature}</bdi>
      <span class=${weight > 0 ? "gain" : "loss"}>${weight > 0 ? "better" : "worse"}</span>
      ${bar(Math.abs(weight) / largest, weight > 0 ? "--good" : "--bad")}
    </li>
  `;
  const model = ({ arm, weights }) => html`
    <div class="tile">
      <h3 class="name">${arm == null ? nothing : swatch(colours.get(arm))}${arm ?? "All arms"}</h3>
      <ul class="effects">
        ${weights.map(effect)}
      </ul>
    </div>
  `;
  return card(
    {
      title: "What matters",
      note: "Where an arm does clearly better or worse than it usually does.",
    },
    models.length
      ? html`<div class="tiles">${models.map(model)}</div>`
      : placeholder("No part of the context stands out yet."),
  );
}
