// What an experiment's webhook has been sent, and its secret.

import { call, get } from "../api.js";
import { moment } from "../format.js";
import { openDialog } from "../forms/dialog.js";
import { html } from "../html.js";
import { fold } from "../parts/card.js";
import { loading, prose, toast } from "../parts/notices.js";
import { table } from "../parts/table.js";
import { badge } from "./standing.js";

const STATES = {
  delivered: { tone: "good", label: "Delivered" },
  pending: { tone: "neutral", label: "Waiting" },
  failed: { tone: "bad", label: "Failed" },
};

const COLUMNS = [
  { title: "When", cell: (message) => moment(message.created_at) },
  { title: "Message", wide: true, cell: ({ text }) => prose(text) },
  {
    title: "Delivery",
    isText: true,
    cell: ({ state, error }) => html`${badge(STATES[state])} <small>${error}</small>`,
  },
];

export function openWebhook(id) {
  const path = `experiments/${id}/webhook`;
  function fields(sheet) {
    const { data, error } = sheet.fetch("webhook", [path], () => get(path));
    if (error) return html`<p class="notice bad">${prose(error.message)}</p>`;
    if (!data) return loading;
    const secret = html`
      <p class="hint">A receiver checks each message with this, as Standard Webhooks describes.</p>
      <code>${data.secret}</code>
    `;
    return [
      data.messages.length
        ? table("Messages", COLUMNS, data.messages)
        : html`<p>Nothing has been sent yet.</p>`,
      fold("Show the signing secret", secret),
    ];
  }
  openDialog({
    title: "Webhook",
    isWide: true,
    fields,
    action: "Send a test message",
    submit: () => call("POST", `${path}/test`).then(() => toast("A test message is on its way.")),
  });
}
