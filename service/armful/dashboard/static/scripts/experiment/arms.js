// The table of arms.

import { count, plural, sentences } from "../format.js";
import { matches, search } from "../forms/fields.js";
import { html, nothing } from "../html.js";
import { badge, button, card, placeholder, showMore, tags } from "../parts/card.js";
import { swatch } from "../parts/palette.js";
import { actionsColumn, table } from "../parts/table.js";
import { columnsFor } from "./columns.js";
import { breachedBy } from "./traits.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 50;
const NOTABLE_SHARE = 0.1;
const MOST_NEWCOMERS = 5;
const TEMPTING_CHANCE = 0.9;

export class ArmsTable {
  #redraw;
  #query = "";
  #limit = FIRST_ROWS;
  #sortedBy = null;
  /** Each arm's place. A refresh leaves it alone, so that no button moves under the pointer. */
  #places = new Map();
  /** Arms that stay in view wherever their place is. */
  #notable = new Set();

  constructor(redraw) {
    this.#redraw = redraw;
  }

  draw(view) {
    const { report, traits, actions } = view;
    const isLong = report.arms.length > FIRST_ROWS;
    if (isLong && !this.#places.size) this.#arrange(report.arms, (arm) => arm.decisions);
    this.#takeNoteOf(view);
    const found = report.arms
      .filter((arm) => matches(arm.id, this.#query))
      .sort((a, b) => this.#places.get(a.id) - this.#places.get(b.id));
    const shown = found.filter((arm, place) => place < this.#limit || this.#notable.has(arm.id));
    const tools = html`
      ${isLong ? search("Find an arm", this.#query, (query) => this.#find(query)) : nothing}
      ${traits.canAddArm ? button("Add an arm", actions.addArm) : nothing}
    `;
    const none = placeholder(this.#query ? "No arm has that name." : "No arms are listed.");
    return card(
      { title: "Arms", note: note(view), tools },
      html`
        ${shown.length ? this.#table(view, shown) : none}
        ${showMore(shown.length, found.length, () => this.#lengthen())}
      `,
    );
  }

  #takeNoteOf({ experiment, report: { arms, verdict } }) {
    const newcomers = arms.filter(({ id }) => !this.#places.has(id));
    for (const { id } of newcomers) this.#places.set(id, this.#places.size);
    const busy = arms.filter((arm) => arm.allocation >= NOTABLE_SHARE);
    const ids = [...busy, ...newcomers.slice(-MOST_NEWCOMERS)].map((arm) => arm.id);
    for (const id of [...ids, experiment.control, verdict.arm]) this.#notable.add(id);
  }

  #table(view, shown) {
    const sortable = (column) => ({
      ...column,
      heading: button(column.title, () => this.#sort(view.report.arms, column), "sort"),
      sorted: column.title === this.#sortedBy ? "descending" : nothing,
    });
    const columns = [
      { title: "Arm", cell: (arm) => name(view, arm) },
      ...columnsFor(view, shown).map(sortable),
      actionsColumn((arm) => buttons(view, arm)),
    ];
    return table("Arms", columns, shown, "stacking arms");
  }

  #arrange(arms, value) {
    const key = (arm) => value(arm) ?? -Number.MAX_VALUE;
    const sorted = arms.toSorted((a, b) => key(b) - key(a));
    this.#places = new Map(sorted.map((arm, place) => [arm.id, place]));
  }

  #sort(arms, column) {
    this.#sortedBy = column.title;
    this.#arrange(arms, column.value);
    this.#redraw();
  }

  #find(query) {
    this.#query = query;
    this.#redraw();
  }

  #lengthen() {
    this.#limit += MORE_ROWS;
    this.#redraw();
  }
}

function note({ report, traits }) {
  const { arms, unlisted, verdict } = report;
  const hasDots = traits.earns && arms.some((arm) => arm.mean != null && arm.interval);
  return sentences(
    arms.length > FIRST_ROWS && `${count(arms.length)} in all.`,
    hasDots && "The dot is the estimate, and the band is where the truth probably lies.",
    hasDots &&
      verdict.reason === "contextual" &&
      "Each arm has its own audience, so these are not a ranking.",
    !traits.isTest &&
      verdict.state === "collecting" &&
      arms.some((arm) => arm.probability_best >= TEMPTING_CHANCE) &&
      "“Chance best” often runs this high by luck. The verdict allows for that, so wait for it.",
    unlisted?.decisions && `${plural(unlisted.decisions, "decision")} went to unlisted candidates.`,
  );
}

function name({ experiment, report, colourOf }, { id, active }) {
  const { state, arm: winner, blocked_by: blocked } = report.verdict;
  const badges = [
    state === "winner" && id === winner && !blocked.length && { tone: "good", label: "Winner" },
    id === experiment.pinned_arm && { tone: "info", label: "Shipped" },
    active && breachedBy(id, report).length && { tone: "bad", label: "Breaks a guardrail" },
  ];
  return html`
    <div class="name">
      ${swatch(colourOf(id))}
      <span>
        <bdi>${id}</bdi> ${badges.filter(Boolean).map(badge)}
        ${tags(id === experiment.control && "Control", !active && "Retired")}
      </span>
    </div>
  `;
}

function buttons({ experiment, traits, actions }, { id, active }) {
  if (!traits.canEdit) return nothing;
  const own = (text, action) => button(text, () => action(id), "quiet small", `${text} ${id}`);
  const isPinned = id === experiment.pinned_arm;
  const shipping = isPinned ? own("Unpin", actions.unpin) : own("Ship", actions.ship);
  const retiring = active ? own("Retire", actions.retire) : own("Restore", actions.restore);
  return [
    (traits.hasPrices || traits.hasValues) && active && own("Edit", actions.editArm),
    traits.earns && active && shipping,
    !traits.isRange && !isPinned && retiring,
  ].filter(Boolean);
}
