// Forms. Their fields keep their own values, so a page may be drawn again while someone types.

import { html, nothing, render } from "../html.js";
import { prose } from "./notices.js";

/** `submit` gets the values by name. What it throws is shown above the buttons. */
export function form({ fields, action, submit, cancel = nothing, tone = "primary" }) {
  async function onSubmit(event) {
    event.preventDefault();
    const button = event.target.querySelector("[type=submit]");
    const problem = event.target.querySelector(".problem");
    // Not `disabled`, which would drop the keyboard's focus.
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    render(nothing, problem);
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
    } catch (error) {
      render(html`<p class="notice bad">${prose(error.message)}</p>`, problem);
    } finally {
      button.ariaDisabled = null;
    }
  }
  return html`
    <form @submit=${onSubmit}>
      ${fields}
      <div class="problem" role="alert"></div>
      <div class="buttons"><button type="submit" class=${tone}>${action}</button>${cancel}</div>
    </form>
  `;
}

/** A labelled input. With `rows` it has several lines, and with `options` it is a menu. */
export function field(label, name, settings = {}) {
  const control = settings.options ? menu : settings.rows ? lines : input;
  const hintId = settings.hint ? `hint-${name}` : nothing;
  return html`
    <div class="field">
      <label for="field-${name}">${label}</label>
      ${control(name, hintId, settings)}
      ${settings.hint ? html`<p class="hint" id=${hintId}>${prose(settings.hint)}</p>` : nothing}
    </div>
  `;
}

const input = (name, hintId, settings) => html`
  <input
    id="field-${name}"
    name=${name}
    type=${settings.type ?? "text"}
    value=${settings.value ?? nothing}
    placeholder=${settings.placeholder ?? nothing}
    pattern=${settings.pattern ?? nothing}
    min=${settings.min ?? nothing}
    max=${settings.max ?? nothing}
    step=${settings.type === "number" ? (settings.step ?? "any") : nothing}
    ?required=${settings.required}
    aria-describedby=${hintId}
    autocomplete="off"
    autocapitalize="off"
  />
`;

const lines = (name, hintId, { rows, placeholder, required }) => html`
  <textarea
    id="field-${name}"
    name=${name}
    rows=${rows}
    placeholder=${placeholder ?? nothing}
    ?required=${required}
    aria-describedby=${hintId}
    autocapitalize="off"
  ></textarea>
`;

const menu = (name, hintId, { options, value, onChange }) => html`
  <select id="field-${name}" name=${name} aria-describedby=${hintId} @change=${onChange}>
    ${options.map(
      ([option, text]) =>
        html`<option value=${option} ?selected=${option === value}>${text}</option>`,
    )}
  </select>
`;

/** A radio button or a checkbox, with a line of explanation. */
export const choice = ({ type, name, value, title, detail, checked, onChange }) => html`
  <label class="choice">
    <input type=${type} name=${name} value=${value} ?checked=${checked} @change=${onChange} />
    <span><strong>${title}</strong> <span class="hint">${detail}</span></span>
  </label>
`;

/** A field that narrows a list as one types. */
export const search = (label, onInput) => html`
  <input
    type="search"
    aria-label=${label}
    placeholder=${label}
    @input=${(event) => onInput(event.target.value.trim().toLowerCase())}
  />
`;

/** The numbers in `text`, apart by commas or spaces. `what` names them in the error. */
export function numbersIn(text, what) {
  return (text.match(/[^\s,]+/g) ?? []).map((word) => {
    if (Number.isFinite(Number(word))) return Number(word);
    throw new Error(`${what} must be numbers, and "${word}" is not one.`);
  });
}
