// Looks up one subject in all experiments, and erases them. Their id is kept out of the page's
// address and storage, which would outlast an erasure.

import { call, get, getSome, subjectPath } from "../api.js";
import { exact, moment, plural, quotedList } from "../format.js";
import { openDialog } from "../forms/dialog.js";
import { field, sideBySide } from "../forms/fields.js";
import { form } from "../forms/form.js";
import { badge, named } from "../experiment/standing.js";
import { html, nothing } from "../html.js";
import { Live } from "../live.js";
import { button, card, placeholder } from "../parts/card.js";
import { prose, trouble } from "../parts/notices.js";
import { table } from "../parts/table.js";

const MOST_DECISIONS = 200;

export function subjectsPage({ show, signal }) {
  /** What was looked up, or else the progress of its erasure. */
  let [found, erasure] = [null, null];

  async function lookUp({ subject }) {
    [found, erasure] = [await getSome(subjectPath(subject), MOST_DECISIONS), null];
    draw();
  }

  function follow(started) {
    let latest = started;
    const load = async () =>
      latest.state === "done" ? latest : (latest = await get(`erasures/${started.id}`));
    [found, erasure] = [null, new Live(load, draw, signal)];
    return erasure.refresh();
  }

  const erase = () => {
    const { subject } = found;
    openDialog({
      title: html`Erase ${named(subject)}?`,
      fields: html`
        <p>
          Their id, aliases and contexts are removed from every experiment. Their decisions still
          count, with no name. Backups and downloaded files are out of reach.
        </p>
        <p class="notice warn">This cannot be undone.</p>
      `,
      action: "Erase",
      tone: "danger",
      submit: () => call("DELETE", subjectPath(subject)).then(follow),
    });
  };

  function draw() {
    const fields = sideBySide(
      field("Subject", "subject", { required: true, placeholder: "user-7" }),
    );
    show(html`
      <header class="page-head">
        <div>
          <h1>Subjects</h1>
          <p class="muted">See what one visitor was shown, or erase them. Looking enrols nobody.</p>
        </div>
      </header>
      <div class="card">${form({ fields, action: "Look up", submit: lookUp, isInline: true })}</div>
      ${found ? findings(found, erase) : nothing} ${erasure ? progress(erasure) : nothing}
    `);
  }

  draw();
}

const link = (id) => html`<a href="#/experiments/${id}">${id}</a>`;

function armCell({ arm, holdout, void: isVoid, confirmed }) {
  const labels = [holdout && "Held out", isVoid && "Void", !confirmed && "Not confirmed"];
  return html`<bdi>${arm}</bdi> ${labels.filter(Boolean).map((label) => badge({ tone: "neutral", label }))}`;
}

const COLUMNS = [
  { title: "Experiment", cell: (decision) => link(decision.experiment_id) },
  { title: "When", isText: true, cell: (decision) => moment(decision.created_at) },
  { title: "Arm", isText: true, cell: armCell },
  { title: "Reward", cell: ({ reward }) => exact(reward) },
  {
    title: "Context",
    wide: true,
    cell: ({ context }) =>
      context ? html`<code class="clipped">${JSON.stringify(context)}</code>` : "–",
  },
];

function findings({ subject, aliases, overrides, items, next_cursor: more }, erase) {
  const override = ({ experiment_id: id, arm }) => html` Always gets ${named(arm)} in ${link(id)}.`;
  const note = html`
    ${more ? "The first " : nothing}${plural(items.length, "decision")}.
    ${aliases.length ? `Also known as ${quotedList(aliases)}.` : nothing} ${overrides.map(override)}
  `;
  return card(
    { title: subject, note, tools: button("Erase this subject", erase, "quiet loss") },
    items.length
      ? table("Decisions", COLUMNS, items)
      : placeholder("No decision was made for them."),
  );
}

function progress(erasure) {
  if (!erasure.data) return trouble(erasure);
  const isDone = erasure.data.state === "done";
  return html`
    ${trouble(erasure)}
    <p class="notice ${isDone ? "good" : "info"}" role="status">
      <strong>${isDone ? "Erased." : "Erasing…"}</strong> ${prose(erasure.data.detail)}
    </p>
  `;
}
