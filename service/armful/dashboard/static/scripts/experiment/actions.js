// The changes that an experiment's page can make.

import { armPath, call } from "../api.js";
import { html, nothing } from "../html.js";
import { openDialog } from "../parts/dialog.js";
import { field } from "../parts/forms.js";
import { toast } from "../parts/notices.js";
import { named } from "./standing.js";
import { traitsOf } from "./traits.js";

/** `live` holds the page's data. */
export function actionsOn(id, live) {
  const path = `experiments/${id}`;

  async function change(method, target, body, confirmation) {
    await call(method, target, { body });
    await live.refresh();
    toast(confirmation);
  }

  const showFailure = (error) => toast(error.message);

  function ship(arm) {
    const { state, arm: proven } = live.data.report.verdict;
    const doubt = html`
      <p class="notice warn">
        ${
          state === "winner"
            ? html`The winner is ${named(proven)}, not this arm.`
            : "This arm has not been shown to be the best."
        }
      </p>
    `;
    openDialog({
      title: html`Ship ${named(arm)}?`,
      fields: html`
        <p>It will get all the traffic, and the other arms none. You can unpin it at any time.</p>
        ${arm === proven ? nothing : doubt}
      `,
      action: "Ship",
      submit: () => change("PATCH", path, { pinned_arm: arm }, `“${arm}” is shipped.`),
    });
  }

  function unpin() {
    const confirmation = "Unpinned. The policy is choosing again.";
    change("PATCH", path, { pinned_arm: null }, confirmation).catch(showFailure);
  }

  function retire(arm) {
    const isLast = live.data.report.arms.filter((other) => other.active).length === 1;
    const warning = html`<p class="notice warn">No other arm is active to take its traffic.</p>`;
    openDialog({
      title: html`Retire ${named(arm)}?`,
      fields: html`
        <p>It will stop getting traffic. Its history is kept, and you can restore it later.</p>
        ${isLast ? warning : nothing}
      `,
      action: "Retire",
      submit: () => change("PATCH", armPath(id, arm), { active: false }, `“${arm}” is retired.`),
    });
  }

  function restore(arm) {
    change("PATCH", armPath(id, arm), { active: true }, `“${arm}” is back.`).catch(showFailure);
  }

  function addArm() {
    const { experiment } = live.data;
    const { hasPrices, hasValues } = traitsOf(live.data);
    const number = (label, name, value, hint) =>
      field(label, name, { type: "number", required: true, value, hint });
    openDialog({
      title: "Add an arm",
      fields: [
        field("Name", "arm", {
          required: true,
          hint: "Your application must be ready to show it.",
        }),
        hasPrices ? number("Price", "price") : nothing,
        hasPrices ? number("Cost", "cost", experiment.arms[0].cost ?? 0) : nothing,
        hasValues && !hasPrices ? number("Value", "value", 1, "What a reward is worth.") : nothing,
      ],
      action: "Add",
      submit({ arm, ...figures }) {
        const body = { id: arm.trim() };
        for (const [name, text] of Object.entries(figures)) body[name] = Number(text);
        return change("POST", `${path}/arms`, body, `“${body.id}” is added.`);
      },
    });
  }

  function remove() {
    openDialog({
      title: html`Delete ${named(id)}?`,
      fields: html`
        <p>Its decisions and rewards go too, and calls to it will fail. This cannot be undone.</p>
      `,
      action: "Delete",
      tone: "danger",
      async submit() {
        await call("DELETE", path);
        location.hash = "#/";
        toast(`“${id}” is deleted.`);
      },
    });
  }

  return { ship, unpin, retire, restore, addArm, remove };
}
