// The fields that several goals have.

import { field, menu, number } from "../forms/fields.js";
import { namesIn, need } from "../forms/reading.js";

export const YES_OR_NO = [undefined, "Yes or no, such as a click or a sale"];
export const AMOUNT = ["real", "An amount, such as an order's value"];
const WINDOWS = [
  [60, "1 minute"],
  [600, "10 minutes"],
  [3_600, "1 hour"],
  [86_400, "1 day"],
  [604_800, "7 days"],
  [2_592_000, "30 days"],
];
const SILENCES = [
  [undefined, "It counts as zero"],
  ["ignore", "It is left out"],
];
const RETURNS = [
  [undefined, "Get a new decision each time"],
  [true, "Keep the arm that they first got"],
];

export function armsField(hint = "", required = true) {
  function read(text) {
    const arms = namesIn(text);
    need(arms.length >= 2, "Give at least two arms, one on each line.");
    return arms;
  }
  return field("Arms", "arms", {
    rows: 4,
    required,
    read,
    placeholder: "current\nshorter\nwith photo",
    hint: `The options to choose between, one on each line. ${hint}`,
  });
}

export const rewardType = (kinds = [YES_OR_NO, AMOUNT]) =>
  menu("A reward is", "reward.type", kinds);

export const rewardWindow = menu("It arrives within", "reward.window_seconds", WINDOWS, {
  value: 86_400,
  hint: "Later rewards do not count. A shorter window gives an earlier verdict.",
});

export const silence = menu("If no reward arrives", "reward.missing", SILENCES, {
  hint: "Leave it out only if you report failures too.",
});

export const stickiness = (value) =>
  menu("Returning visitors", "sticky", RETURNS, {
    value,
    hint: "A visitor is known by the `subject` of the call.",
  });

export const holdout = (value = 0) =>
  number("Holdout, in percent", "holdout", {
    percent: true,
    min: 0,
    below: 100,
    value,
    hint: "This much traffic is kept out of the learning, to measure what it gains.",
  });
