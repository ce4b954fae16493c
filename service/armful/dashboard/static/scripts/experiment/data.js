// The ways in and out of an experiment: its commands, its record, and its log as a file.

import { download, withQuery } from "../api.js";
import { openDialog } from "../forms/dialog.js";
import { field, menu, sideBySide } from "../forms/fields.js";
import { need } from "../forms/reading.js";
import { html, nothing } from "../html.js";
import { forAdmin } from "../key.js";
import { button, card, fold } from "../parts/card.js";
import { toast } from "../parts/notices.js";
import { starters, STARTERS_NOTE } from "./starters.js";

const FORMATS = [
  ["csv", "CSV, for a spreadsheet"],
  ["jsonl", "JSON Lines"],
  ["parquet", "Parquet"],
];

/** `records` are folded sections. The commands are left out while `isNew`, when they lead. */
export function dataCard({ experiment, traits, actions }, isNew, records) {
  const tools = [
    button("Download the log", () => openDownload(experiment.id)),
    traits.canEdit && button("Import a file", actions.importFile, "quiet"),
  ];
  const commands = html`<p class="hint">${STARTERS_NOTE}</p>${starters(experiment)}`;
  return card(
    { title: "Data", tools: forAdmin(tools.filter(Boolean)) },
    html`${records} ${isNew ? nothing : forAdmin(fold("Starter commands", commands))}`,
  );
}

/** The start of a day in the reader's own time zone, `later` days on. */
function midnight(day, later = 0) {
  const time = new Date(`${day}T00:00`);
  need(time.getFullYear() >= 1970, "Give a day from 1970 to 9999.");
  time.setDate(time.getDate() + later);
  return time.toISOString();
}

const period = sideBySide(
  field("First day", "since", { type: "date", read: (day) => midnight(day) }),
  field("Last day", "until", {
    type: "date",
    hint: "Leave both empty for the whole log.",
    read(day, { since }) {
      need(!(midnight(day) < since), "This is before the first day.");
      return midnight(day, 1);
    },
  }),
);

const openDownload = (id) =>
  openDialog({
    title: "Download the log",
    fields: [
      html`<p>It has a row for each decision, with its reward.</p>`,
      menu("Format", "format", FORMATS),
      period,
    ],
    action: "Download",
    async submit(query) {
      const path = withQuery(`experiments/${id}/export`, { ...query, bom: true });
      await download(path, `${id}.${query.format}`);
      toast("The log is downloaded.");
    },
  });
