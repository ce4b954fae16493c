// How an experiment is set up, and the changes that concern it as a whole.

import { LIMITS } from "../create/prices.js";
import { count, date, duration, exact, listed, rate } from "../format.js";
import { openDialog } from "../forms/dialog.js";
import { html, nothing } from "../html.js";
import { forAdmin } from "../key.js";
import { button, card, facts } from "../parts/card.js";
import { whileSaying } from "../parts/notices.js";
import { openSettings } from "./editing.js";
import { named } from "./standing.js";
import { openWebhook } from "./webhook.js";

const MOST_OVERRIDES = 5;
const SEVERAL = { first: "The first", last: "The last", max: "The highest", sum: "Their sum" };

export function settingsCard(view) {
  const { experiment, actions } = view;
  const { archived, locked, blocks, plan, webhook } = experiment;
  const tools = [
    button("Edit settings", () => openSettings(view)),
    webhook && button("Webhook", () => openWebhook(experiment.id), "quiet"),
    (blocks || plan) && !locked && button("Lock", () => openLock(view), "quiet"),
    button(archived ? "Unarchive" : "Archive", () => archive(!archived, actions), "quiet"),
    !locked && button("Delete experiment", actions.remove, "quiet loss"),
  ];
  return card(
    { title: "Settings", tools: forAdmin(tools.filter(Boolean)) },
    facts("settings", [...usual(experiment), ...optional(experiment)]),
  );
}

function usual({ policy, reward, sticky, sticky_seconds: stickyFor, created_at: created }) {
  const stickiness = `Keep their arm${stickyFor ? ` for ${duration(stickyFor)}` : ""}`;
  return [
    ["Policy", html`<code>${policy.name}</code>`],
    ["Reward", reward.type === "binary" ? "Yes or no" : "An amount"],
    ["Reward window", duration(reward.window_seconds)],
    ["No reward means", reward.missing === "zero" ? "Zero" : "Not observed"],
    ["Repeated rewards", `${SEVERAL[reward.aggregate]} counts`],
    ["Returning visitors", sticky ? stickiness : "Get a new decision"],
    ["Created", date(created)],
  ];
}

function optional({ policy, reward, tolerance, plan, blocks, overrides, metrics, webhook }) {
  const forced = Object.entries(overrides);
  const override = ([subject, arm]) => html`<div><bdi>${subject}</bdi> gets ${named(arm)}</div>`;
  const limit = ([name, title]) => policy[name] != null && [title, rate(policy[name])];
  return [
    policy.floor > 0 && ["Always exploring", `${rate(policy.floor)} of traffic`],
    reward.metric != null && ["Deciding event", reward.metric],
    reward.cap != null && ["Rewards are capped at", exact(reward.cap)],
    Object.keys(metrics).length > 0 && ["Metrics", listed(Object.keys(metrics))],
    tolerance != null && ["A tie is within", exact(tolerance)],
    plan?.lift != null && ["Planned to find", `A change of ${rate(plan.lift)}`],
    plan?.subjects != null && ["Planned subjects", exact(plan.subjects)],
    ...Object.entries(LIMITS).map(limit),
    policy.ending != null && ["Prices end in", exact(policy.ending)],
    blocks && ["Allocation", inBlocks(blocks)],
    forced.length > 0 && ["Overrides", few(forced.map(override))],
    // The rest of a chat service's address is its secret.
    webhook && ["Webhook", webhook.match(/^https?:\/\/(?:[^/]*@)?([^/?#]+)/i)?.[1] ?? "Set"],
  ];
}

function few(lines) {
  const rest = lines.length - MOST_OVERRIDES;
  return [lines.slice(0, MOST_OVERRIDES), rest > 0 ? `and ${count(rest)} more` : nothing];
}

function inBlocks({ size, strata, first }) {
  const parts = [
    size ? `In blocks of ${size}` : "In blocks",
    strata.length && `within ${listed(strata)}`,
    first && `for the first ${count(first)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

function archive(archived, { patch }) {
  const done = archived
    ? "Archived. It is off the list, and goes on serving."
    : "It is back on the list.";
  whileSaying("Saving…", patch({ archived }, done));
}

const openLock = ({ experiment, actions }) =>
  openDialog({
    title: html`Lock ${named(experiment.id)}?`,
    fields: html`
      <p>
        Nobody will be able to change its design, ship or retire an arm, choose who gets what, or
        delete it. Each reward must then give its value.
      </p>
      <p class="notice warn">This cannot be undone.</p>
    `,
    action: "Lock for good",
    tone: "danger",
    submit: () => actions.patch({ locked: true }, "It is locked."),
  });
