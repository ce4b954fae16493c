// Shell commands that work as shown, against this server.

import { BASE } from "../api.js";
import { html, nothing } from "../html.js";
import { adminKey } from "../key.js";
import { toast } from "./notices.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The commands for one decision and its reward. `outcome` holds the reward's fields. */
export const firstRound = (id, outcome = { reward: 1 }) => [
  ["Ask which arm to show a visitor", `experiments/${id}/choose`, { subject: "visitor-1" }],
  ["Report how it went", "reward", { experiment_id: id, subject: "visitor-1", ...outcome }],
];

/** Each step is a title, a path and the body to post there. */
export const commands = (steps) => html`<ol class="commands">${steps.map(command)}</ol>`;

function command([title, path, body]) {
  const url = /^[\w:/.-]+$/.test(BASE) ? BASE + path : quoted(BASE + path);
  const key = adminKey() && html`<span class="secret">${quoted(`X-API-Key: ${adminKey()}`)}</span>`;
  const header = key ? html` -H ${key}` : nothing;
  const data = ` \\\n  -d ${quoted(JSON.stringify(body))}`;
  return html`
    <li>
      <div class="step">
        <span>${title}</span>
        <button type="button" class="small" aria-label=${`Copy: ${title}`} @click=${copy}>
          Copy
        </button>
      </div>
      <pre>curl ${url}${header}${data}</pre>
    </li>
  `;
}

async function copy(event) {
  const block = event.target.closest("li").querySelector("pre");
  try {
    await navigator.clipboard.writeText(block.textContent);
    toast("Copied.");
  } catch {
    // There is no clipboard over plain HTTP, except on localhost.
    getSelection().selectAllChildren(block);
    toast("The command is selected, ready to copy.");
  }
}
