// The goal of finding a price, for one product or for a catalogue.

import { DAY, exact, listed, rate, signed } from "../format.js";
import { SETTINGS } from "../experiment/wording.js";
import { field, folded, menu, number, sideBySide, timeZone } from "../forms/fields.js";
import { distinct, need, numbersIn, tidy } from "../forms/reading.js";
import { holdout, rewardType, rewardWindow, silence } from "./common.js";

const WIDEST_SPREAD = 20;
const SMALL_CHANGE = 0.025;
const SCOPES = [
  ["list", "A catalogue, with one price a day for everyone"],
  ["catalogue", "A catalogue, with a price for each visitor"],
  ["product", "One product, with a price for each visitor"],
];
const SCOPE_HINTS = {
  list: "Each night, `armful prices` fetches the list and `armful sales` sends what was sold.",
  catalogue: "It learns sooner, but two customers may see different prices.",
  product: "Two customers may see different prices.",
};
export const SALES = [
  ["real", "The quantity sold"],
  ["binary", "One sale, or none"],
];
export const returningCustomers = menu("Returning customers", "sticky", [
  [undefined, "Keep the price that they first got"],
  [false, "May get another price each time"],
]);

/** A question, if one of `prices` looks like a slip of the hand. */
export function doubtSpread(prices) {
  const [low, high] = [Math.min(...prices), Math.max(...prices)];
  if (high <= WIDEST_SPREAD * low) return null;
  return `Do the prices really run from ${exact(low)} to ${exact(high)}?`;
}

export const costField = (value = 0) =>
  number("Cost of one sale", "cost", { required: true, min: 0, value });

export const ladderFields = [
  field("Prices", "prices", {
    required: true,
    sentAs: "arms",
    placeholder: "9 12.50 15 19",
    hint: "With spaces between them, and a point for decimals.",
    read: (text) => distinct(numbersIn(text, { above: 0 })),
    doubt: doubtSpread,
  }),
  costField(),
];

export const ladderOf = (prices, cost) =>
  prices.map((price) => ({ id: String(price), price, cost }));

const todaysPrice = number("Today's price", "today", {
  above: 0,
  sentAs: "control",
  hint: "If you give it, the other prices are compared with it.",
  check: (today, { prices }) =>
    need(!prices || prices.includes(today), "This must be one of the prices above."),
});

const changes = field("Price changes to try, in percent", "changes", {
  required: true,
  sentAs: "arms",
  value: "-10 -5 0 5 10",
  hint: "From each item's own price. 0 is today's price, and is always tried.",
  read: (text) => distinct(numbersIn(text, { percent: true, above: -100 })),
  doubt: (changes, _, text) =>
    changes.every((change) => Math.abs(change) < SMALL_CHANGE) &&
    !text.includes("%") &&
    `A tenth off would be -10. Do you mean changes of only ${listed(changes.map(signed(rate)))}?`,
});

/** `policy` holds the limits so far. The server says which prices they rule out. */
export function limitFields(policy, isCatalogue) {
  const limit = (name, hint, settings) =>
    number(`${SETTINGS[`policy.${name}`][0]}, in percent`, `limits.${name}`, {
      percent: true,
      value: policy[name],
      hint,
      ...settings,
    });
  const ending = number("Prices end in", "limits.ending", {
    min: 0,
    value: policy.ending,
    placeholder: "0.99",
  });
  return folded(
    "Limits on prices",
    sideBySide(
      limit("min_margin", "Of the price. At 0, no quote is below cost.", { min: 0, below: 100 }),
      limit("max_step", "Beyond the prices tried so far.", { above: 0, max: 1_000 }),
      limit("max_loss", "Of today's profit, while trying other prices.", { min: 0, below: 100 }),
      (isCatalogue || policy.ending != null) && ending,
    ),
  );
}

export const changeName = (change) => (change ? signed(rate)(change).replace("−", "-") : "today");

function catalogueOf(changes) {
  const arm = (change) => ({ id: changeName(change), factor: tidy(1 + change) });
  const steps = [...new Set([0, ...changes])].sort((a, b) => a - b);
  return { arms: steps.map(arm), control: changeName(0) };
}

const catalogueHoldout = holdout(0.2, {
  hint: "This much stays at today's prices, to measure the money gained.",
});

export const priceGoal = {
  name: "price",
  title: "Find a price",
  detail: "For a whole catalogue, or one product.",
  fields: [
    menu("What to price", "scope", SCOPES, { hint: ({ scope }) => SCOPE_HINTS[scope] }),
    ({ values: { scope } }) => [
      scope === "product" ? [ladderFields, todaysPrice] : changes,
      scope === "list"
        ? sideBySide(timeZone("Prices change at midnight in"), catalogueHoldout)
        : sideBySide(rewardType(SALES), rewardWindow, scope === "catalogue" && catalogueHoldout),
      limitFields({}, scope !== "product"),
    ],
  ],
  more: ({ values: { scope } }) => [
    scope !== "list" && sideBySide(silence, returningCustomers),
    scope === "product" && holdout(),
  ],
  define: ({ scope, changes, prices, cost, today, limits, ...values }) => ({
    ...values,
    policy: { name: "pricing", ...limits },
    ...(scope === "list" && { period_seconds: DAY, reward: { type: "real" } }),
    ...(scope === "product"
      ? { arms: ladderOf(prices, cost), control: today?.toString() }
      : catalogueOf(changes)),
  }),
};
