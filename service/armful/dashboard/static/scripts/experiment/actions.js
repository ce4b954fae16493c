// The changes that an experiment's page can make.

import { armPath, call, foresee } from "../api.js";
import { plural, quotedList } from "../format.js";
import { confirmFinal, openDialog } from "../forms/dialog.js";
import { html, nothing } from "../html.js";
import { named } from "../parts/card.js";
import { notice, toast, whileSaying } from "../parts/notices.js";
import { armActions } from "./arm-actions.js";
import { openImport } from "./importing.js";
import { breachedBy } from "./traits.js";

const OUTDATED =
  "Someone else has changed this experiment meanwhile, so nothing was saved. " +
  "Close this form, and open it again to see their change.";

/** `live` holds the page's data, and `signal` is aborted when the page is left. */
export function actionsOn(id, live, signal) {
  const path = `experiments/${id}`;

  async function change(method, target, body, confirmation, headers) {
    await call(method, target, { body, headers });
    await live.refresh();
    toast(confirmation);
  }

  const patch = (body, confirmation) => change("PATCH", path, body, confirmation);

  /**
   * A form whose values `patch` turns into an edit. Its effects are confirmed first, and it does
   * not overwrite a change that someone else made while it was open.
   */
  function edit({ patch, confirmation, ...spec }) {
    const headers = { "If-Match": live.data.experiment.etag };
    openDialog({
      ...spec,
      action: "Save",
      doubt: (...values) => foresee(id, { settings: patch(...values) }),
      submit: (...values) =>
        change("PATCH", path, patch(...values), confirmation, headers).catch((error) => {
          throw error.status === 412 ? new Error(OUTDATED) : error;
        }),
    });
  }

  function ship(arm) {
    const doubt = doubtAbout(arm, live.data.report);
    openDialog({
      title: html`Ship ${named(arm)}?`,
      fields: html`
        <p>It will get all the traffic, and the other arms none. You can unpin it at any time.</p>
        ${doubt ? notice("warn", doubt) : nothing}
      `,
      action: "Ship",
      submit: () => patch({ pinned_arm: arm }, `“${arm}” is shipped.`),
    });
  }

  const unpin = () =>
    whileSaying(
      "Unpinning…",
      patch({ pinned_arm: null }, "Unpinned. The policy is choosing again."),
    );

  function remove() {
    const effect = "Its decisions and rewards go too, and calls to it will fail.";
    confirmFinal(html`Delete ${named(id)}?`, effect, "Delete", async () => {
      await call("DELETE", path);
      if (!signal.aborted) location.hash = "#/";
      toast(`“${id}” is deleted.`);
    });
  }

  function undoImport({ import_id, decisions }) {
    const effect = `${plural(decisions, "decision")} will leave the log, and be unlearned.`;
    confirmFinal("Undo this import?", effect, "Undo import", () =>
      change("DELETE", `${path}/imports/${import_id}`, undefined, "The import is undone."),
    );
  }

  const arms = armActions(live, {
    foresee: (body) => foresee(id, body),
    add: (body, confirmation) => change("POST", `${path}/arms`, body, confirmation),
    patch: (arm, body, confirmation) => change("PATCH", armPath(id, arm), body, confirmation),
  });
  const importFile = () => openImport(id, live);
  return { ...arms, patch, edit, ship, unpin, remove, importFile, undoImport };
}

function doubtAbout(arm, report) {
  const { state, arm: proven } = report.verdict;
  const names = quotedList(breachedBy(arm, report));
  if (names) return `This arm is proved worse than the control on ${names}.`;
  if (arm === proven) return null;
  if (state === "winner") return `The winner is "${proven}", not this arm.`;
  return "This arm has not been shown to be the best.";
}
