// What people set out to do, and the experiment that suits each.

import { field, numbersIn } from "../parts/forms.js";

const armsField = (hint = "") =>
  field("Arms", "arms", {
    rows: 4,
    required: true,
    placeholder: "current\nshorter\nwith photo",
    hint: `The options to choose between, one on each line. ${hint}`,
  });

const number = (label, name, settings) =>
  field(label, name, { type: "number", required: true, ...settings });

export const armsIn = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

/** `define` turns the values of `fields` into part of an experiment's definition. */
export const GOALS = {
  earn: {
    title: "Earn the most",
    detail: "Shift traffic to the best option while learning.",
    fields: () => armsField(),
    define: ({ arms }) => ({ arms: armsIn(arms), policy: "thompson" }),
  },
  test: {
    title: "Run an A/B test",
    detail: "Split traffic evenly, for a clear answer.",
    fields: () => armsField("The first is the control."),
    define: ({ arms }) => ({ arms: armsIn(arms), policy: "uniform", control: armsIn(arms)[0] }),
  },
  personalise: {
    title: "Personalise",
    detail: "Learn which option suits which visitor.",
    holdout: 10,
    fields: () => armsField("Send what you know of a visitor as the `context` of each call."),
    define: ({ arms }) => ({ arms: armsIn(arms), policy: "auto" }),
  },
  price: {
    title: "Find a price",
    detail: "Learn which price makes the most profit.",
    fields: () => [
      field("Prices", "prices", {
        required: true,
        placeholder: "9 12.50 15 19",
        hint: "With spaces between them, and a point for decimals.",
      }),
      number("Cost of one sale", "cost", { value: 0 }),
    ],
    define({ prices, cost }) {
      if (/\d,\d/.test(prices)) throw new Error("Write prices without commas, as in 9 12.50 1200.");
      const arm = (price) => ({ id: String(price), price, cost: Number(cost) });
      return { arms: numbersIn(prices, "Prices").map(arm), policy: "pricing" };
    },
  },
  tune: {
    title: "Tune a number",
    detail: "Find the best value in a range.",
    fields: () => [number("Lowest value", "low"), number("Highest value", "high")],
    define: ({ low, high }) => ({
      policy: { name: "continuous", low: Number(low), high: Number(high) },
    }),
  },
};
