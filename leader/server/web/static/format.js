// Formats amounts, times and addresses.

import { address } from "./api.js";

let clockOffset = 0;

/** The server's clock is used, so that a running action's time is right even if the browser's clock is wrong. */
export function setServerTime(seconds) {
  clockOffset = seconds - Date.now() / 1000;
}

export const now = () => Date.now() / 1000 + clockOffset;
export const seconds = (stamp) => (stamp ? Date.parse(stamp) / 1000 : null);
export const count = (number) => number.toLocaleString("en");
export const plural = (number, word) => `${count(number)} ${word}${number === 1 ? "" : "s"}`;
export const isOver = (state) => ["complete", "failed", "canceled", "skipped"].includes(state);
export const jobLink = (id, query) => address(`/jobs/${encodeURIComponent(id)}`, query);

export function duration(amount) {
  if (amount < 0.995) return `${Math.max(amount, 0).toFixed(2)}s`;
  if (amount < 9.95) return `${amount.toFixed(1)}s`;
  const whole = Math.round(amount);
  const parts = [[whole / 86400, "d"], [(whole / 3600) % 24, "h"], [(whole / 60) % 60, "m"], [whole % 60, "s"]];
  const first = parts.findIndex(([number]) => number >= 1);
  const shown = parts.slice(first, first + 2).filter(([number]) => number >= 1);
  return shown.map(([number, unit]) => Math.floor(number) + unit).join(" ");
}

export function took({ started, ended }) {
  return started ? duration((seconds(ended) ?? now()) - seconds(started)) : "";
}

export function moment(stamp) {
  return new Date(stamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
}

/** Gives the day and the time of day, briefly. The year is left out while it is this one. */
export function clock(stamp) {
  const date = new Date(stamp);
  const year = date.getFullYear() === new Date(now() * 1000).getFullYear() ? undefined : "numeric";
  return date.toLocaleString(undefined, { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}

/** Gives a job's state as users think of it. In the API, a skipped job is `canceled`, a partial one `complete` and a canceling one `running`. */
export function shownState(job) {
  if (job.skipped) return "skipped";
  if (job.partial) return "partial";
  return job.canceling ? "canceling" : job.state;
}

export function relative(stamp) {
  const ago = now() - seconds(stamp);
  if (Math.abs(ago) > 7 * 86400) return new Date(stamp).toLocaleDateString(undefined, { dateStyle: "medium" });
  if (ago > -1 && ago < 60) return "just now";
  const amount = duration(Math.abs(ago)).split(" ")[0];
  return ago > 0 ? `${amount} ago` : `in ${amount}`;
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 4);
  const amount = size / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function source({ repo, path }) {
  const short = repo.replace(/^\w+:\/\//, "").replace(/\.git$/, "");
  return path === "." ? short : `${short} › ${path}`;
}
