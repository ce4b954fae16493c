// The key: asked for when the server wants it, and kept until the tab closes.

import { field } from "./forms/fields.js";
import { form } from "./forms/form.js";
import { html, nothing, render } from "./html.js";

const STORED_AS = "armful.key";
const ACCESS_STORED_AS = "armful.access";
const REFUSALS = {
  unauthorized: "That key is not known. Check it and try again.",
  forbidden: "That is a client key. The dashboard needs the admin key or the viewer key.",
};

const [signIn, signOut, page] = ["sign-in", "sign-out", "page"].map((id) =>
  document.getElementById(id),
);
let asking = null;

export const currentKey = () => sessionStorage.getItem(STORED_AS);

export const isReadOnly = () => sessionStorage.getItem(ACCESS_STORED_AS) === "viewer";

/** Leaves `view` out for someone whose key could not use it. */
export const forAdmin = (view) => (isReadOnly() ? nothing : view);

/**
 * Resolves once `check` has accepted a key, and said what `access` it has. The page is only
 * hidden, so its forms are kept.
 */
export function askForKey(check) {
  asking ??= new Promise((resolve) => {
    async function submit({ key }) {
      const { access } = await check(key);
      sessionStorage.setItem(STORED_AS, key);
      sessionStorage.setItem(ACCESS_STORED_AS, access);
      markAccess();
      showPrompt(nothing);
      asking = null;
      resolve();
    }
    showPrompt(prompt(submit, Boolean(currentKey())));
    sessionStorage.removeItem(STORED_AS);
  });
  return asking;
}

function showPrompt(view) {
  const isAsking = view !== nothing;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  render(view, signIn);
  signIn.hidden = !isAsking;
  page.hidden = signOut.hidden = isAsking;
  (isAsking ? signIn.querySelector("input") : page.firstElementChild).focus();
}

const prompt = (submit, hadKey) => html`
  <section class="card sign-in">
    <h1>Enter your key</h1>
    <p class="muted">
      ${hadKey ? "The key that you gave no longer works." : "This server is protected."}
      Give the admin key, or the viewer key to read only. It is kept until you close this tab.
    </p>
    ${form({
      submit,
      action: "Sign in",
      fields: field("Key", "key", { type: "password", required: true, refusals: REFUSALS }),
    })}
  </section>
`;

function markAccess() {
  document.getElementById("read-only").hidden = !isReadOnly();
  for (const link of document.querySelectorAll("[data-admin]")) link.hidden = isReadOnly();
}

markAccess();
signOut.hidden = !currentKey();
signOut.addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});

// The Back button can bring a page out of the browser's memory, as it was before signing out.
addEventListener("pagehide", () => (document.body.hidden = true));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
