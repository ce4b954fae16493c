// One experiment: its verdict first, and then the evidence.

import { get } from "../api.js";
import { actionsOn } from "../experiment/actions.js";
import { ArmsTable } from "../experiment/arms.js";
import { Breakdown } from "../experiment/breakdown.js";
import { candidatesCard, positionsCard } from "../experiment/candidates.js";
import { changesTable } from "../experiment/changes.js";
import { demandCharts, rangeChart } from "../experiment/curves.js";
import { dataCard } from "../experiment/data.js";
import { duelMatrix } from "../experiment/duels.js";
import { featuresCard } from "../experiment/features.js";
import { groupsCard } from "../experiment/groups.js";
import { historyCharts } from "../experiment/history.js";
import { itemsCard } from "../experiment/items.js";
import { liftCard } from "../experiment/lift.js";
import { metricsCard } from "../experiment/metrics.js";
import { rampCard, trafficCard } from "../experiment/ramp.js";
import { settingsCard } from "../experiment/settings.js";
import { badge } from "../experiment/standing.js";
import { firstStepsCard } from "../experiment/starters.js";
import { traitsOf } from "../experiment/traits.js";
import { verdict } from "../experiment/verdict.js";
import { html, nothing } from "../html.js";
import { forAdmin } from "../key.js";
import { Live } from "../live.js";
import { fold } from "../parts/card.js";
import { Listing } from "../parts/listing.js";
import { deadEnd, liveSwitch, loading, trouble } from "../parts/notices.js";
import { colourArms, NEUTRAL } from "../parts/palette.js";

export function experimentPage({ show, signal, id }) {
  const path = `experiments/${id}`;
  const live = new Live(load, draw, signal);
  const actions = actionsOn(id, live, signal);
  const [arms, breakdown] = [new ArmsTable(draw), new Breakdown(id, draw)];
  const lists = {
    candidates: new Listing(`${path}/candidates`, live),
    items: new Listing(`${path}/items`, live, { order: "offers" }),
    changes: new Listing(`${path}/changes`, live, { order: "newest" }),
  };
  let colours = new Map();
  let showsChanges = false;

  async function load() {
    const parts = ["", "/report", "/history"].map((part) => get(path + part));
    const [experiment, report, history] = await Promise.all(parts);
    const [candidates, items, changes] = await Promise.all([
      report.unlisted?.decisions ? lists.candidates.load() : null,
      report.catalogue ? lists.items.load() : null,
      showsChanges ? lists.changes.load() : null,
    ]);
    return { experiment, report, history, candidates, items, changes };
  }

  function toggleChanges({ target }) {
    showsChanges = target.open;
    if (showsChanges) live.refresh();
  }

  function draw() {
    if (live.error?.status === 404) {
      show(deadEnd("There is no such experiment", `“${id}” was deleted, or never existed.`));
      return;
    }
    const { description, locked, archived } = live.data?.experiment ?? {};
    const labels = [locked && "Locked", archived && "Archived"].filter(Boolean);
    show(html`
      <header class="page-head">
        <div>
          <div class="title">
            <h1>${id}</h1>
            ${labels.map((label) => badge({ tone: "neutral", label }))}
          </div>
          ${description ? html`<p class="muted">${description}</p>` : nothing}
        </div>
        ${liveSwitch(live)}
      </header>
      ${trouble(live)} ${live.data ? sections(live.data) : live.error ? nothing : loading}
    `);
  }

  /** A section that has nothing to say leaves itself out. */
  function sections(data) {
    const { experiment, report } = data;
    colours = colourArms(report.arms, colours);
    const colourOf = (arm) => colours.get(arm) ?? NEUTRAL;
    const traits = traitsOf(data);
    const view = { ...data, traits, actions, colours, colourOf };
    // The commands stay until the second of them has been run too.
    const isRewarded = [...report.arms, report.unlisted].some((arm) => arm?.rewarded);
    const isNew = report.decisions < 10 && !isRewarded;
    const comparison = [metricsCard(view), breakdown.draw(view)];
    const changes = fold("Record of changes", changesTable(view, lists.changes), toggleChanges);
    return [
      verdict(view),
      isNew ? forAdmin(firstStepsCard(experiment)) : nothing,
      traits.isTest ? comparison : nothing,
      html`<div class="pair">${rampCard(view)} ${liftCard(view)}</div>`,
      report.decisions ? findings(view) : nothing,
      itemsCard(view, lists.items),
      report.arms.length ? arms.draw(view) : nothing,
      report.features && report.decisions ? featuresCard(view) : nothing,
      candidatesCard(view, lists.candidates),
      positionsCard(view),
      traits.isTest ? nothing : comparison,
      historyCharts(view),
      trafficCard(view),
      settingsCard(view),
      dataCard(view, isNew, changes),
    ];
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
