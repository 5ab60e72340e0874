// Sends requests, and polls to keep a page up to date.

import { withPrefix } from "./prefix.js";

const POLL_MS = 400;
const TROUBLE_MS = 2000;
const UNREACHABLE = "The server can't be reached.";

/** `user` stays set once the session has `ended`, because its page is kept for the next sign-in. */
export const session = { user: null, ended: false, onEnded: () => {} };

export class Refusal extends Error {
  /** `fields` maps a field of the request's body to what is wrong with it. */
  constructor(message, status, fields = {}) {
    super(message);
    this.status = status;
    this.fields = fields;
  }
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return path + (given.length ? `?${new URLSearchParams(given)}` : "");
}

export function apiAddress(path, query) {
  return address(`/api/v1${path}`, query);
}

/** Sends a request, and returns null if the server has nothing new. */
export async function call(method, path, { body, query, token } = {}) {
  const headers = { "Leader-Page": "1", "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const { user } = session;
  let response, answer;
  try {
    response = await fetch(withPrefix(apiAddress(path, query)), { method, headers, body: JSON.stringify(body) });
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw new Refusal(UNREACHABLE, 503);
  }
  // A late answer to a request of an earlier session says nothing about this one.
  if (response.status === 401 && !token && user === session.user) session.onEnded();
  if (!response.ok) throw new Refusal(answer.message, response.status, answer.fields);
  return answer;
}

export const get = (path, query) => call("GET", path, { query });
export const post = (path, body = {}) => call("POST", path, { body });

/** Tells whether to offer a button. The server decides, by the same rule. */
export function may(owner, team) {
  const { role, name, teams } = session.user;
  const isTheirs = team ? teams.includes(team) : owner === undefined || owner === name;
  return role === "admin" || (role === "operator" && isTheirs);
}

/** Names who may change a thing, beside the admins. */
export const whose = (owner, team) => (team ? `an operator of ${team}` : owner);

/** Says why the user may not start things, or change what belongs to `owner` and `team`. Gives nothing if they may. */
export function whyNot(owner, team) {
  if (may(owner, team)) return "";
  return session.user.role === "viewer" ? "A viewer can only look." : `Only ${whose(owner, team)} or an admin can change this.`;
}

/** Calls `ask` until `signal` aborts, and `show` after each call. It pauses while the tab is hidden or signed out. */
export async function keepAsking(signal, ask, show, pollMs = POLL_MS) {
  while (!signal.aborted) {
    const began = performance.now();
    let errorText = null;
    await ask().catch((error) => (errorText = error));
    if (!signal.aborted) show(errorText);
    // The pause is as long as the request took, so that a large job doesn't overload the server.
    await pause(errorText ? TROUBLE_MS : Math.max(pollMs, performance.now() - began));
    while ((document.hidden || session.ended) && !signal.aborted) await pause(POLL_MS);
  }
}

function pause(ms) {
  return new Promise((done) => setTimeout(done, ms));
}
