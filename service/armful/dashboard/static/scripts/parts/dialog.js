import { html, render } from "../html.js";
import { form } from "./forms.js";

/** A form over the page, which closes once `submit` has succeeded. */
export function openDialog({ title, fields, action, submit, tone }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const close = () => dialog.close();
  render(
    html`
      <h2 id="dialog-title">${title}</h2>
      ${form({
        fields,
        action,
        tone,
        submit: (values) => submit(values).then(close),
        cancel: html`<button type="button" @click=${close}>Cancel</button>`,
      })}
    `,
    dialog,
  );
  dialog.setAttribute("aria-labelledby", "dialog-title");
  addEventListener("hashchange", close);
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", close);
    dialog.remove();
  });
  dialog.showModal();
  // A confirmation starts on Cancel, so that a held key cannot confirm it.
  dialog.querySelector("input, [type=button]").focus();
}
