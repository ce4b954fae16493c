// Calls to the service.

import { askForKey, currentKey } from "./key.js";

/** The server's address, with any prefix that a proxy adds, ending in a slash. */
export const BASE = new URL(".", location.href).href;
const READ_TIMEOUT_MS = 30_000;
const LONGEST_PAGE = 1_000;
const SAVE_MS = 60_000;
const CREATED_EARLIER = "An earlier try did create it, as the form was then. It is on the list.";
const STALE_FILE = "The file has changed since you chose it. Choose it again.";

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(detail, status = 0, code = null) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

/** The answer's JSON. `body` is sent as JSON, unless it is a file. */
export const call = async (method, path, options) => jsonOf(await request(method, path, options));

export const get = (path) => call("GET", path, { patience: READ_TIMEOUT_MS });

/** Saves an answer as a file. A plain link could not carry the key. */
export async function download(path, name) {
  const response = await request("GET", path);
  const file = await response.blob().catch(() => {
    throw new ApiError("The download broke off, so nothing was saved.");
  });
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVE_MS);
}

/** Parameters that are null or undefined are left out. */
export function withQuery(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `${path}?${new URLSearchParams(given)}`;
}

/** The first `most` items of a route that comes in pages, as if they were one page. */
export async function getSome(path, most, query = {}) {
  const items = [];
  let page;
  do {
    const limit = Math.min(most - items.length, LONGEST_PAGE);
    page = await get(withQuery(path, { ...query, limit, cursor: page?.next_cursor }));
    items.push(...page.items);
  } while (page.next_cursor && items.length < most);
  return { ...page, items };
}

export const getAll = async (path, query) => (await getSome(path, Infinity, query)).items;

/** The experiments that were sent with no answer, and so may have been created. */
const unanswered = new Set();

/** The API takes an exact repeat for a harmless retry, but to a person it is a taken name. */
export async function create(experiment) {
  const response = await request("POST", "experiments", { body: experiment }).catch((error) => {
    if (!error.status || error.status >= 500) unanswered.add(experiment.id);
    if (error.status === 409 && unanswered.has(experiment.id)) throw new ApiError(CREATED_EARLIER);
    throw error;
  });
  if (response.status === 201 || unanswered.delete(experiment.id)) return;
  throw new ApiError("That experiment exists.", response.status, "experiment_exists");
}

/** What the server says that an edit or a creation would do besides the obvious, if anything. */
export const foresee = async (id, body) =>
  (await call("POST", `experiments/${id}/effects`, { body })).effects.join(" ");

export const armPath = (id, arm) => under(`experiments/${id}/arms`, arm);

export const subjectPath = (subject) => under("subjects", subject);

function under(path, name) {
  // After a plain slash, a browser would resolve the names "." and ".." away.
  const slash = /^\.\.?$/.test(name) ? "%2F" : "/";
  return `${path}${slash}${encodeURIComponent(name)}`;
}

/** If the server wants a key, this waits until the user has given one. */
async function request(method, path, options = {}) {
  const used = currentKey();
  try {
    return await send(method, path, used, options);
  } catch (error) {
    if (error.code !== "unauthorized") throw error;
    const isReplaced = currentKey() && currentKey() !== used;
    if (!isReplaced) await askForKey((key) => send("GET", "key", key, {}).then(jsonOf));
    return request(method, path, options);
  }
}

async function send(method, path, key, { body, headers, patience }) {
  // A header holds bytes, and the server compares the key's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key ?? ""));
  const response = await fetch(BASE + path, {
    method,
    headers: { ...headers, ...(key && { Authorization: `Bearer ${bytes}` }) },
    body: body instanceof Blob ? body : JSON.stringify(body),
    cache: "no-store",
    signal: patience ? AbortSignal.timeout(patience) : null,
  }).catch(async () => {
    throw new ApiError((await isStale(body)) ? STALE_FILE : "The server cannot be reached.");
  });
  if (response.ok) return response;
  const { detail, code } = (await jsonOf(response)) ?? {};
  throw detail ? new ApiError(detail, response.status, code) : unreadable(response);
}

/** A browser refuses to read a file that has changed since it was chosen. */
const isStale = (body) =>
  body instanceof Blob &&
  body
    .slice(0, 1)
    .text()
    .then(
      () => false,
      () => true,
    );

async function jsonOf(response) {
  if (response.status === 204) return null;
  return response.json().catch(() => Promise.reject(unreadable(response)));
}

const unreadable = ({ status }) =>
  new ApiError(`The server's answer (${status}) could not be read.`, status);
