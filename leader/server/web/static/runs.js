// Builds what the home page and a pipeline's page share: strips of runs, triggers in words, and what needs a person.

import { h } from "./dom.js";
import { clock, duration, jobLink, shownState } from "./format.js";
import { code } from "./parts.js";

const STRIP = 15;
const TONES = { partial: "complete", postponed: "pending" };
const ATTENTION = {
  failed: ["failed", "Failed"],
  approval: ["waiting", "Needs approval"],
  blocked: ["warning", "Blocked"],
  late: ["warning", "Late"],
  "load-error": ["failed", "Doesn't load"],
  "fetch-error": ["failed", "Can't read the branch"],
  "no-upstream": ["warning", "No upstream"],
  channel: ["warning", "Alerts don't arrive"],
};

export const pipelineLink = (name) => `/pipelines/${encodeURIComponent(name)}`;
export const toneOf = (state) => TONES[state] ?? state;
export const needOf = ({ kind }) => ATTENTION[kind] ?? ["warning", kind];
export const listed = (items, word = ", ") => items.map((item, index) => [index > 0 && word, item]);

/** Gives a need's message for a page: with no backticks, and a late slot in the browser's zone. */
export function needText({ kind, message }) {
  return kind === "late" ? message.replace(/\d{4}-\S+Z/, clock).replaceAll("`", "") : message.replace(" doesn't load:", ":");
}

/** Gives a run's state. One that waits for a person counts as waiting, although the API calls it running. */
export function runState(run, attention = []) {
  return attention.some((each) => each.kind === "approval" && each.job === run.id) ? "waiting" : shownState(run);
}

export function describeRun(run, state = shownState(run)) {
  const took = run.seconds !== null && ` in ${duration(run.seconds)}`;
  const how = run.backfill ? "backfill" : run.trigger;
  return `${clock(run.slot)}, by ${how}: ${state}${took || ""}${run.message ? `. ${run.message.split("\n")[0]}` : ""}`;
}

/** Draws the latest runs as bars, oldest first. A bar's height is its duration, and a failure is striped. */
export function strip(runs, attention) {
  const longest = Math.max(...runs.map((run) => run.seconds ?? 0), 0.001);
  const bar = (run) => {
    const state = runState(run, attention);
    const share = run.seconds === null ? (state === "running" || state === "waiting" ? 1 : 0) : run.seconds / longest;
    const told = describeRun(run, state);
    return h("a", { key: run.id, href: jobLink(run.id), class: toneOf(state), title: told, "aria-label": told, tabindex: run === runs[0] ? 0 : -1 },
      h("span", { style: `height:${(30 + 70 * share).toFixed(0)}%` }));
  };
  const blanks = Array.from({ length: Math.max(STRIP - runs.length, 0) }, (_, index) => h("i", { key: index }));
  return h("div.strip", { role: "group", "aria-label": runs.length ? "Latest runs" : "No runs yet", onkeydown: stepAlong }, blanks, runs.toReversed().map(bar));
}

/** Moves the focus among sibling links with the arrow keys, so that many links are one stop for Tab. */
export function stepAlong(event) {
  const links = [...event.currentTarget.querySelectorAll("a")];
  const at = links.indexOf(event.target);
  const next = links[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: links.length - 1 }[event.key]];
  if (!next || event.altKey || event.metaKey) return;
  event.preventDefault();
  next.focus();
}

/** Names a pipeline's triggers in a few words each. */
export function triggerWords({ schedule, push, after }) {
  const crons = schedule.length > 2 ? [`${schedule.length} schedules`] : schedule.map((each) => h("span", { title: each.timezone }, code(each.cron)));
  const all = [...crons, push && "on push", after && `after ${after.pipelines.join(after.needs === "all" ? " and " : " or ")}`].filter(Boolean);
  return all.length ? listed(all) : "when called";
}

/** Says what started a job, with links. It gives nothing for a job that no trigger has started. */
export function startedBy({ trigger, slot }) {
  if (!trigger) return null;
  const upstream = trigger.pipeline && h("a", { href: pipelineLink(trigger.pipeline) }, trigger.pipeline);
  const words = {
    schedule: () => ["the schedule", trigger.cron && [" ", code(trigger.cron)], `, for ${clock(slot)}`],
    push: () => ["a push of ", code(trigger.commit?.slice(0, 10))],
    after: () => [trigger.job ? ["the end of ", h("a", { href: jobLink(trigger.job) }, trigger.job), upstream && [" in ", upstream]] : "its upstream", `, for ${clock(slot)}`],
    call: () => ["a call", trigger.user && ` from ${trigger.user}`],
  };
  return [words[trigger.kind]?.() ?? trigger.kind, trigger.backfill && ", in a backfill"];
}

/** Gives the first of a job's breadcrumbs: its pipeline, or else the list of jobs. */
export function jobOrigin({ pipeline }) {
  if (!pipeline) return h("a", { href: "/jobs" }, "Jobs");
  return [h("a", { href: "/" }, "Pipelines"), " / ", h("a", { href: pipelineLink(pipeline) }, pipeline)];
}
