// The forms for an experiment's settings and its metrics. They send only what was edited.

import { holdout, trafficField, windowField } from "../create/common.js";
import { metricsOf, newMetrics, optionsOf, ROLES, rulesOf } from "../create/metrics.js";
import { limitFields } from "../create/prices.js";
import { field, folded, grouped, lengthOfTime, menu, number, sideBySide } from "../forms/fields.js";
import { distinct, need } from "../forms/reading.js";
import { html } from "../html.js";

export function openSettings({ experiment, traits, actions }) {
  function patch({ limits, reward, ...edited }) {
    const policy = limits && { ...experiment.policy };
    if (policy && experiment.defaulted.includes("policy.min_margin")) delete policy.min_margin;
    return {
      ...edited,
      reward: reward && withCap(reward),
      policy: policy && { ...policy, ...limits },
    };
  }
  actions.edit({
    title: "Edit settings",
    isWide: true,
    fields: [
      field("Description", "description", { value: experiment.description }),
      webhookField(experiment.webhook),
      !experiment.locked && traits.earns && designFields(experiment, traits),
    ],
    patch: (_, edited) => patch(edited),
    confirmation: "The settings are saved.",
  });
}

export function openMetrics({ experiment, actions }) {
  const names = Object.keys(experiment.metrics);
  const change = ([index, metric]) => [
    names[index],
    metric.role === "removed" ? null : withCap(rulesOf(metric)),
  ];
  actions.edit({
    title: "Edit metrics",
    isWide: true,
    fields: [
      names.map((name, index) => metricFields(experiment, name, `kept.${index}`)),
      newMetrics(names.map((id) => ({ id, ...experiment.metrics[id] }))),
      html`<p class="hint">A new metric counts from now on.</p>`,
    ],
    patch: ({ added }, { kept = {} }) => ({
      metrics: { ...Object.fromEntries(Object.entries(kept).map(change)), ...metricsOf(added) },
    }),
    confirmation: "The metrics are saved.",
  });
}

function metricFields(experiment, name, place) {
  const { better, guardrail, type, cap } = experiment.metrics[name];
  const isOwn = ([, [, rules]]) => rules.better === better && rules.guardrail === guardrail;
  const [role] = Object.entries(ROLES).find(isOwn);
  const roles = [...optionsOf(ROLES), ["removed", "Remove this metric"]];
  return grouped(
    name,
    menu("Role", `${place}.role`, roles, { value: role }),
    lengthOfTime("It happens within", `${place}.window_seconds`, {
      value: chosenWindow(experiment, `metrics.${name}`, experiment.metrics[name]),
      placeholder: "The reward's window",
    }),
    type === "real" && capField(place, cap),
  );
}

const capField = (place, value) =>
  number("Cap amounts at", `${place}.cap`, {
    above: 0,
    value,
    placeholder: "Only those that dwarf all others",
  });

/** An emptied cap is left to the server, where null would lift it. */
const withCap = (rules) => (rules.cap === null ? { ...rules, cap: "auto" } : rules);

const webhookField = (value) =>
  field("Webhook", "webhook", {
    value,
    placeholder: "https://",
    hint: "It is told of a verdict, a guardrail and a warning. A chat's incoming hook will do.",
    read(address) {
      const isWhole = /^https?:\/\/\S+$/i.test(address) && URL.canParse(address);
      need(isWhole, "Give a whole address, which starts with https:// or http://.");
      return address;
    },
  });

/** Null while the server decides it. */
const chosenWindow = ({ defaulted }, path, rules) =>
  defaulted.includes(`${path}.window_seconds`) ? null : rules.window_seconds;

function designFields(experiment, traits) {
  const { policy, arms, control, reward, traffic, blocks } = experiment;
  const controls = arms.map(({ id }) => [id, id]);
  if (policy.name !== "ab_test") controls.unshift([null, "None"]);
  const hasControl = (values) => (traits.canChangeControl ? values.control : control) != null;
  return [
    sideBySide(
      traits.canChangeControl && menu("Control", "control", controls, { value: control }),
      windowField(chosenWindow(experiment, "reward", reward), "Rewards arrive within"),
      reward.type === "real" && capField("reward", reward.cap),
      !blocks && !traits.isTest && holdout(experiment.holdout, { required: true }),
    ),
    policy.name === "pricing" && limitFields(policy, traits.isCatalogue),
    ({ values }) =>
      hasControl(values) &&
      folded("Traffic and overrides", trafficField(traffic), overridesField(experiment)),
  ];
}

function overridesField({ overrides, arms }) {
  function pairIn(line) {
    // A subject may hold an equals sign, and so may an arm.
    const parts = (at) => [line.slice(0, at).trim(), line.slice(at + 1).trim()];
    const splits = [...line.matchAll(/=/g)].map(({ index }) => parts(index));
    need(splits[0]?.[0], `Write "${line}" as a subject, an equals sign and an arm.`);
    const pair = splits.find(([, arm]) => arms.some(({ id }) => id === arm));
    need(pair, `There is no arm "${splits.at(-1)[1]}".`);
    return pair;
  }
  function read(text) {
    const pairs = text
      .split("\n")
      .filter((line) => line.trim())
      .map(pairIn);
    distinct(pairs.map(([subject]) => subject));
    return Object.fromEntries(pairs);
  }
  return field("Overrides", "overrides", {
    rows: 3,
    read,
    value: Object.entries(overrides)
      .map((pair) => pair.join(" = "))
      .join("\n"),
    placeholder: `tester-1 = ${arms.at(-1)?.id}`,
    hint: "These subjects always get that arm, and are not counted. One on each line.",
  });
}
