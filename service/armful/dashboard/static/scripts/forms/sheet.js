// One pass over a form, which both draws its fields and reads them.

import { nothing } from "../html.js";
import { Mistake } from "./reading.js";

export class Sheet {
  /** What the fields drawn so far hold. A dotted name nests, as in the API's bodies. */
  values = {};
  /** The same for those that were edited alone, with null for one that was emptied. */
  edited = {};
  /** Those fields, each with its `text` and any `mistake` or `question`. */
  entries = [];
  #typed;

  /** `remarkOn` gives what to say under an entry. `fetch` is described in form.js. */
  constructor(typed, remarkOn, fetch) {
    this.#typed = typed;
    Object.assign(this, { remarkOn, fetch });
  }

  /** A part is a template, a list of parts, something false, or a function of this sheet. */
  draw(part) {
    if (typeof part === "function") return this.draw(part(this));
    return Array.isArray(part) ? part.map((each) => this.draw(each)) : part || nothing;
  }

  isFilled(name) {
    return Boolean(this.#typed[name]?.trim());
  }

  /** Reads a field. Its `read` and `doubt` may look at the fields above it. */
  enter(field) {
    const entry = { ...field, text: this.#typed[field.name] ?? field.value ?? "" };
    const isEdited = String(entry.text) !== String(field.value ?? "");
    try {
      const value = field.read(entry.text, this.values);
      if (isEdited) setAt(this.edited, field.name, value ?? null);
      if (value !== undefined) {
        entry.question = field.doubt?.(value, this.values, isEdited && entry.text);
        setAt(this.values, field.name, value);
      }
    } catch (error) {
      if (!(error instanceof Mistake)) throw error;
      entry.mistake = error.message;
    }
    this.entries.push(entry);
    return entry;
  }

  /** The field that a refusal by the server is about, and the refusal with labels for names. */
  blame({ code, message }) {
    let entry = this.entries.find(({ refusals }) => refusals?.[code]);
    if (entry) return { name: entry.name, message: entry.refusals[code] };
    const reworded = message.replace(/`([^`]+)`/g, (whole, path) => {
      const named = this.#entryAt(path.replace(/\[\d+\]/g, ""));
      entry ??= named;
      return named ? `"${named.label}"` : whole;
    });
    return { name: entry?.name, message: reworded };
  }

  /** The entry that holds `path` most closely. */
  #entryAt(path) {
    const place = ({ name, sentAs = name }) => sentAs;
    const last = (name) => name.split(".").at(-1);
    const [closest] = this.entries
      .filter((entry) => `${path}.`.startsWith(`${place(entry)}.`))
      .sort((a, b) => place(b).length - place(a).length);
    return closest ?? this.entries.find((entry) => last(place(entry)) === last(path));
  }
}

function setAt(values, name, value) {
  const path = name.split(".");
  const last = path.pop();
  path.reduce((parent, key) => (parent[key] ??= {}), values)[last] = value;
}
