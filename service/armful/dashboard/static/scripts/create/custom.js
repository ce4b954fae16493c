// The goal of someone who knows which policy they want. Its fields come from the policy's schema.

import { html, nothing } from "../html.js";
import { field } from "../parts/forms.js";
import { armsIn } from "./goals.js";

const PREFIX = "policy-";

export function customGoal(policies, redraw) {
  let chosen = policies[0];

  function choose(event) {
    chosen = policies.find(({ name }) => name === event.target.value);
    redraw();
  }

  const fields = () => html`
    ${field("Policy", "policy", {
      options: policies.map(({ name }) => [name, name]),
      value: chosen.name,
      hint: chosen.summary,
      onChange: choose,
    })}
    ${policies.map((policy) => (policy === chosen ? parameterFields(policy.parameters) : nothing))}
    ${
      chosen.name === "continuous"
        ? nothing
        : field("Arms", "arms", { rows: 4, hint: "One on each line." })
    }
  `;

  function define(values) {
    const policy = { name: chosen.name };
    for (const [name, schema] of parametersOf(chosen.parameters)) {
      const text = values[PREFIX + name].trim();
      if (text) policy[name] = parse(text, schema);
    }
    return { policy, arms: armsIn(values.arms ?? "") };
  }

  const detail = "Duels, clustering and all the others.";
  return { title: "Choose a policy", detail, fields, define };
}

const parametersOf = ({ properties }) =>
  Object.entries(properties).filter(([name]) => name !== "name" && !name.endsWith("_steps"));

function parameterFields(schema) {
  const isRequired = ([name]) => schema.required?.includes(name) ?? false;
  const parameter = ([name, { default: value, description }]) =>
    field(name, PREFIX + name, {
      required: isRequired([name]),
      placeholder: value,
      hint: description,
    });
  const all = parametersOf(schema);
  return html`
    ${all.filter(isRequired).map(parameter)}
    <details>
      <summary>Optional parameters</summary>
      ${all.filter((entry) => !isRequired(entry)).map(parameter)}
    </details>
  `;
}

/** JSON if it is that, and otherwise a word, such as `jeffreys`, which the server will check. */
function parse(text, { anyOf = [] }) {
  if (anyOf.some((kind) => kind.maxLength)) return text; // an arm's id, even if it looks like JSON
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
