// The goal of an A/B test, with its plan and its other metrics.

import { call } from "../api.js";
import { count, plural } from "../format.js";
import { field, folded, menu, number, sideBySide } from "../forms/fields.js";
import { namesIn, need } from "../forms/reading.js";
import { html, nothing } from "../html.js";
import { prose } from "../parts/notices.js";
import { armsField, rewardType, rewardWindow, silence } from "./common.js";

const ENDINGS = [
  [true, "By a plan, which is quickest and always ends"],
  [undefined, "When there is a verdict, however long that takes"],
];
const METRICS = [
  ["guardrails", "Guardrails", "error, refund", "No arm is shipped that makes these more common."],
  ["events", "Other yes-or-no events", "sign_up"],
  ["amounts", "Amounts to add up", "revenue"],
];
const RULES = {
  guardrails: { better: "lower", guardrail: true },
  events: {},
  amounts: { type: "real", aggregate: "sum" },
};

export const trafficField = (value) =>
  number("Visitors in the test, in percent", "traffic", {
    percent: true,
    required: true,
    above: 0,
    max: 100,
    value,
    hint: "The rest see the control, and are not counted. Raising it moves nobody who is in.",
  });

const today = ({ values }) =>
  values.reward?.type === "real"
    ? [
        number("Average amount today", "amount.baseline", { required: true, above: 0 }),
        number("Its standard deviation", "amount.sd", {
          required: true,
          above: 0,
          hint: "Over all visitors, with zero for those who bring nothing.",
        }),
      ]
    : number("Success rate today, in percent", "plan.baseline", {
        percent: true,
        required: true,
        above: 0,
        below: 100,
        value: 0.05,
      });

const planFields = sideBySide(
  today,
  number("Smallest gain worth finding, in percent", "plan.lift", {
    percent: true,
    required: true,
    above: 0,
    value: 0.2,
    check: (lift, { plan }) =>
      need(!(plan?.baseline * (1 + lift) >= 1), "That would take the success rate past 100%."),
    hint: "Of today's figure: going from 5% to 6% is a gain of 20%.",
  }),
  number("New visitors a day", "daily", { required: true, whole: true, min: 1, value: 1_000 }),
  trafficField(1),
);

const planOf = ({ plan, amount, daily, traffic }) => ({
  ...plan,
  ...amount,
  daily_subjects: daily * traffic,
});

function outlook(sheet) {
  const isReady = !sheet.entries.some(({ name, mistake }) => mistake && !/^(id|arms)$/.test(name));
  if (!isReady) return nothing;
  const body = { ...planOf(sheet.values), arms: sheet.values.arms?.length ?? 2 };
  const { data, error } = sheet.fetch([JSON.stringify(body)], () => call("POST", "plan", { body }));
  if (error) return html`<p class="notice warn">${prose(sheet.blame(error).message)}</p>`;
  if (!data) return nothing;
  return html`
    <p class="notice info" role="status">
      <strong>At most ${plural(Math.ceil(data.days), "day")}.</strong>
      The test ends by ${count(data.subjects)} visitors, and after about
      ${count(data.expected_subjects)} if the gain is real.
    </p>
  `;
}

function metricsField([kind, label, placeholder, hint]) {
  function read(text, { metrics = {}, reward }) {
    const taken = [reward?.metric, ...Object.values(metrics).flat()];
    const names = namesIn(text);
    const repeated = names.find((name) => taken.includes(name));
    need(!repeated, `"${repeated}" is already named above.`);
    return names;
  }
  return field(label, `metrics.${kind}`, { placeholder, hint, read, sentAs: "metrics" });
}

const metricsFields = folded(
  "Guardrails and other metrics",
  html`<p class="hint">
    Name the events that your application sends to <code>POST /events</code>, with commas between.
  </p>`,
  field("The event that decides the test", "reward.metric", {
    placeholder: "purchase",
    hint: "Leave it empty if you report rewards to `POST /reward`.",
  }),
  METRICS.map(metricsField),
);

export const abTestGoal = {
  name: "test",
  title: "Run an A/B test",
  detail: "Get a clear answer on which option is best.",
  fields: [
    armsField("The first is the control."),
    sideBySide(rewardType(), rewardWindow),
    menu("The test ends", "isPlanned", ENDINGS, { value: true }),
    ({ values }) => (values.isPlanned ? [planFields, outlook] : trafficField(1)),
    metricsFields,
  ],
  more: [silence],
  define({ isPlanned, plan, amount, daily, metrics = {}, ...values }) {
    const rules = Object.entries(metrics).flatMap(([kind, names]) =>
      names.map((name) => [name, RULES[kind]]),
    );
    return {
      ...values,
      policy: "ab_test",
      metrics: Object.fromEntries(rules),
      ...(isPlanned && { plan: planOf({ plan, amount, daily, ...values }) }),
    };
  },
};
