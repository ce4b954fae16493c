// Templates. A value in one is always text, never markup, and drawing again touches only what
// changed, so focus and half-typed fields survive a refresh.

export { html, nothing, render, svg } from "../vendor/lit-html/lit-html.js";
