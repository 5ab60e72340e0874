// Requests, and the asking again that keeps a page up to date.

const POLL_MS = 400;
const TROUBLE_MS = 2000;
const UNREACHABLE = "The server can't be reached.";

export const session = { user: null, onEnded: () => {} };

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return path + (given.length ? `?${new URLSearchParams(given)}` : "");
}

export function apiAddress(path, query) {
  return address(`/api/v1${path}`, query);
}

/** Gives null for "nothing new". */
export async function call(method, path, { body, query, token } = {}) {
  const headers = { "Leader-Page": "1", "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  let response, answer;
  try {
    response = await fetch(apiAddress(path, query), { method, headers, body: JSON.stringify(body) });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw new Refusal(UNREACHABLE, 503);
  }
  if (response.status === 401 && !token) session.onEnded();
  if (!response.ok) throw new Refusal(answer.message, response.status);
  return answer;
}

export const get = (path, query) => call("GET", path, { query });
export const post = (path, body = {}) => call("POST", path, { body });

export function may(owner) {
  const { role, name } = session.user;
  return role === "admin" || (role === "operator" && (owner === undefined || owner === name));
}

/** Calls `ask` until `signal` aborts, and `show` after each. A hidden tab rests. */
export async function keepAsking(signal, ask, show) {
  while (!signal.aborted) {
    const began = performance.now();
    let trouble = null;
    await ask().catch((error) => (trouble = error));
    if (!signal.aborted) show(trouble);
    // A large job gets as much rest as it took.
    await pause(trouble ? TROUBLE_MS : Math.max(POLL_MS, performance.now() - began));
    while (document.hidden && !signal.aborted) await pause(POLL_MS);
  }
}

function pause(ms) {
  return new Promise((done) => setTimeout(done, ms));
}
