// One experiment: its verdict first, and then the evidence.

import { call, get } from "../api.js";
import { actionsOn } from "../experiment/actions.js";
import { ArmsTable } from "../experiment/arms.js";
import { Breakdown } from "../experiment/breakdown.js";
import { candidatesCard, positionsCard } from "../experiment/candidates.js";
import { demandCharts, rangeChart } from "../experiment/curves.js";
import { dataCard, firstStepsCard } from "../experiment/data.js";
import { duelMatrix } from "../experiment/duels.js";
import { featuresCard } from "../experiment/features.js";
import { groupsCard } from "../experiment/groups.js";
import { historyCharts } from "../experiment/history.js";
import { itemsCard } from "../experiment/items.js";
import { liftCard } from "../experiment/lift.js";
import { metricsCard } from "../experiment/metrics.js";
import { rampCard, trafficCard } from "../experiment/ramp.js";
import { settingsCard } from "../experiment/settings.js";
import { traitsOf } from "../experiment/traits.js";
import { verdict } from "../experiment/verdict.js";
import { html, nothing } from "../html.js";
import { isReadOnly } from "../key.js";
import { Live } from "../live.js";
import { pageHead, tags } from "../parts/card.js";
import { Listing } from "../parts/listing.js";
import { deadEnd, liveSwitch, whenLoaded } from "../parts/notices.js";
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
  const unfolded = {};
  let asked = {};

  /** The server reads its model to answer, so it is asked again only once something has changed. */
  async function allowedEdits({ etag }, { decisions }) {
    if (isReadOnly()) return [];
    const version = `${etag} ${decisions > 0}`;
    if (asked.version !== version) asked = { version, ...(await call("POST", `${path}/effects`)) };
    return asked.allowed;
  }

  async function load() {
    const parts = ["", "/report", "/history"].map((part) => get(path + part));
    const [experiment, report, history] = await Promise.all(parts);
    // The commands stay until the second of them has been run too.
    const isRewarded = [...report.arms, report.unlisted].some((arm) => arm?.rewarded);
    const isNew = report.decisions < 10 && !isRewarded;
    const [allowed, candidates, items, changes, webhook, starters] = await Promise.all([
      allowedEdits(experiment, report),
      report.unlisted?.decisions ? lists.candidates.load() : null,
      report.catalogue ? lists.items.load() : null,
      unfolded.changes ? lists.changes.load() : null,
      unfolded.webhook ? get(`${path}/webhook`) : null,
      (isNew || unfolded.starters) && !isReadOnly() ? get(`${path}/starters`) : null,
    ]);
    const extras = { allowed, candidates, items, changes, webhook, starters };
    return { experiment, report, history, isNew, ...extras };
  }

  const toggle = (name) => (event) => {
    unfolded[name] = event.target.open;
    if (unfolded[name]) live.refresh();
  };

  function draw() {
    if (live.error?.status === 404) {
      show(deadEnd("There is no such experiment", `“${id}” was deleted, or never existed.`));
      return;
    }
    const { description, locked, archived } = live.data?.experiment ?? {};
    const title = html`<h1>${id}</h1> ${tags(locked && "Locked", archived && "Archived")}`;
    show([pageHead(title, description, liveSwitch(live)), whenLoaded(live, sections)]);
  }

  /** A section that has nothing to say leaves itself out. */
  function sections(data) {
    const { report } = data;
    colours = colourArms(report.arms, colours);
    const colourOf = (arm) => colours.get(arm) ?? NEUTRAL;
    const traits = traitsOf(data);
    const view = { ...data, traits, actions, colours, colourOf };
    const comparison = [metricsCard(view), breakdown.draw(view)];
    return [
      verdict(view),
      data.isNew ? firstStepsCard(view) : nothing,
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
      dataCard(view, lists.changes, toggle),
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
