// Calls to the service.

import { adminKey, askForKey } from "./key.js";

/** The server's address, with any prefix that a proxy adds, ending in a slash. */
export const BASE = new URL(".", location.href).href;
const READ_TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(detail, status = 0, code = null) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

/** The answer's JSON. If the server wants a key, this waits until the user has given one. */
export async function call(method, path, options = {}) {
  const used = adminKey();
  try {
    return await send(method, path, used, options);
  } catch (error) {
    if (error.code !== "unauthorized" && error.code !== "forbidden") throw error;
    const isReplaced = adminKey() && adminKey() !== used;
    if (!isReplaced) await askForKey((key) => send("GET", "policies?limit=1", key, {}));
    return call(method, path, options);
  }
}

export const get = (path) => call("GET", path);

/** The items of all pages. */
export async function getAll(path) {
  const items = [];
  let query = "";
  do {
    const page = await get(`${path}?limit=1000${query}`);
    items.push(...page.items);
    query = page.next_cursor && `&cursor=${encodeURIComponent(page.next_cursor)}`;
  } while (query);
  return items;
}

export function armPath(id, arm) {
  // After a plain slash, a browser would resolve the names "." and ".." away.
  const slash = /^\.\.?$/.test(arm) ? "%2F" : "/";
  return `experiments/${id}/arms${slash}${encodeURIComponent(arm)}`;
}

async function send(method, path, key, { body, headers }) {
  // A header holds bytes, and the server compares the key's UTF-8.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key ?? ""));
  const response = await fetch(BASE + path, {
    method,
    headers: { ...headers, ...(key && { Authorization: `Bearer ${bytes}` }) },
    body: JSON.stringify(body),
    cache: "no-store",
    signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
  }).catch(() => {
    throw new ApiError("The server cannot be reached.");
  });
  if (response.status === 204) return null;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const detail = answer?.detail ?? `The server's answer (${response.status}) could not be read.`;
  throw new ApiError(detail, response.status, answer?.code);
}
