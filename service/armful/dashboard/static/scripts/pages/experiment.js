// One experiment: its verdict first, and then the evidence.

import { get } from "../api.js";
import { actionsOn } from "../experiment/actions.js";
import { ArmsTable } from "../experiment/arms.js";
import { demandCharts, rangeChart } from "../experiment/curves.js";
import { dataCard } from "../experiment/data.js";
import { duelMatrix } from "../experiment/duels.js";
import { featuresCard } from "../experiment/features.js";
import { groupsCard } from "../experiment/groups.js";
import { historyCharts } from "../experiment/history.js";
import { liftCard } from "../experiment/lift.js";
import { settingsCard } from "../experiment/settings.js";
import { firstStepsCard } from "../experiment/starters.js";
import { traitsOf } from "../experiment/traits.js";
import { verdict } from "../experiment/verdict.js";
import { html, nothing } from "../html.js";
import { Live } from "../live.js";
import { deadEnd, liveSwitch, loading, trouble } from "../parts/notices.js";
import { colourArms, NEUTRAL } from "../parts/palette.js";

export function experimentPage({ show, signal, id }) {
  const live = new Live(load, draw, signal);
  const actions = actionsOn(id, live, signal);
  const table = new ArmsTable(draw);
  let colours = new Map();

  async function load() {
    const parts = ["", "/report", "/history"].map((part) => get(`experiments/${id}${part}`));
    const [experiment, report, history] = await Promise.all(parts);
    return { experiment, report, history };
  }

  function draw() {
    if (live.error?.status === 404) {
      show(deadEnd("There is no such experiment", `“${id}” was deleted, or never existed.`));
      return;
    }
    const description = live.data?.experiment.description;
    show(html`
      <header class="page-head">
        <div>
          <h1>${id}</h1>
          ${description ? html`<p class="muted">${description}</p>` : nothing}
        </div>
        ${liveSwitch(live)}
      </header>
      ${trouble(live)} ${live.data ? sections(live.data) : live.error ? nothing : loading}
    `);
  }

  function sections({ experiment, report, history }) {
    colours = colourArms(report.arms, colours);
    const colourOf = (arm) => colours.get(arm) ?? NEUTRAL;
    const traits = traitsOf({ experiment, report });
    const view = { experiment, report, history, traits, actions, colours, colourOf };
    // The commands stay until the second of them has been run too.
    const isNew = report.decisions < 10 && !report.arms.some((arm) => arm.rewarded);
    return html`
      ${verdict(view)} ${isNew ? firstStepsCard(experiment) : nothing}
      ${report.decisions ? findings(view) : nothing} ${table.draw(view)} ${historyCharts(view)}
      ${liftCard(view)} ${report.features && report.decisions ? featuresCard(view) : nothing}
      ${settingsCard(view)} ${dataCard(view, isNew)}
    `;
  }

  draw();
  live.refresh();
}

/** What is particular to the policy, which says more than its arms do. */
function findings({ report, traits }) {
  if (report.demand) return demandCharts(report.demand, traits);
  if (report.curve) return rangeChart(report.curve, traits);
  if (report.duels) return duelMatrix(report.duels);
  return traits.isClustering ? groupsCard(report) : nothing;
}
