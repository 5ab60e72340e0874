// Shows one node: an action's log and attempts, or what is in a group, a fan-out or a loop, and then its results.

import { apiAddress, get } from "./api.js";
import { Callouts } from "./callouts.js";
import { h } from "./dom.js";
import { bytes, count, isOver, jobLink, moment, plural, setServerTime, took } from "./format.js";
import { Given } from "./given.js";
import { Items } from "./items.js";
import { Log } from "./log.js";
import { Members } from "./members.js";
import { badge, button, choice, code, empty, facts, icon, live, problem, query, section, table } from "./parts.js";
import { jobOrigin } from "./runs.js";
import { actionButtons, question } from "./steering.js";

const MAX_FILES = 200;
const DONE = { retry: "Retried", stop: "Stopped", "mark-complete": "Marked complete", skip: "Skipped" };
const NOTE_TONES = { success: "complete", error: "failed" };

export function actionPage(page, id) {
  const name = query.get("action");
  page.setTitle(name);
  const view = live(page, load, draw);
  const change = (changes) => {
    query.set(changes);
    view.draw();
    view.reload();
  };
  const [members, items, callouts] = [new Members(page.signal, view.draw), new Items(page.signal, change), new Callouts()];
  const given = new Given();
  let log = null;
  let kept = { files: [] };
  let noted = { notes: [] };
  page.signal.addEventListener("abort", () => log?.close());

  async function load(known) {
    const filters = Object.fromEntries(["state", "step", "search", "offset"].map((each) => [each, query.get(each)]));
    const fresh = await get(`/pages/jobs/${id}/action`, { name, version: known?.version, ...filters });
    await callouts.load(id, fresh ?? known);
    if (fresh ?? known) await given.load(id, fresh ?? known);
    if (!fresh) return null;
    setServerTime(fresh.now);
    const attempt = shownAttempt(fresh.action);
    const noteCount = attempt ? fresh.note_counts[attempt.number - 1] : 0;
    if (noted.attempt !== attempt?.number || noted.count !== noteCount) {
      const notes = noteCount ? await get(`/pages/jobs/${id}/notes`, { action: name, attempt: attempt.number }) : [];
      noted = { attempt: attempt?.number, count: noteCount, notes };
    }
    const key = `${attempt?.number} ${attempt?.ended}`;
    if (fresh.has_artifacts && kept.key !== key) {
      const wanted = { action: name, attempt: fresh.action.cached ? null : attempt?.number };
      const asking = fresh.action.kind !== "action" ? Promise.resolve([]) : get(`/jobs/${id}/artifacts`, wanted);
      kept = await asking.then((files) => ({ key, files, wanted }), (error) => ({ files: [], errorText: error.message }));
    }
    return fresh;
  }

  function draw(data) {
    const { job, action } = data;
    const attempt = shownAttempt(action);
    page.setTitle(`${name}: ${action.state}`);
    const choose = (number) => change({ attempt: number, at: "", find: "" });
    const isEarlier = attempt !== action.attempts.at(-1);
    const link = (other) => h("a", { href: jobLink(job.id, { action: other }) }, other);
    const crumb = (above) => [" / ", h("a", { href: jobLink(job.id, { action: above.name }) }, above.label, above.item && ` (${above.item})`)];
    return [
      h("div.page-head", { key: "head" },
        h("div", null,
          h("p.crumbs", null, jobOrigin(job), " / ", h("a", { href: jobLink(job.id) }, job.id), data.trail.map(crumb)),
          h("div.title", null, h("h1", null, name), h("span", { role: "status" }, badge(action.postponed ? "postponed" : action.state)), action.stale && badge("stale")),
          data.item && h("p.said", null, "Item: ", code(data.item)),
          data.question === null && action.message && h("p.dim.said", null, action.message)),
        actionButtons(data, () => page.go(jobLink(job.id)), () => change({ attempt: "" }))),
      data.question !== null && question(job, { action: name, text: data.question }, view.reload),
      action.kind === "action" ? callouts.showCause(attempt) : callouts.show(data, view.reload),
      standing(data, link),
      aboutAttempt(action, attempt, choose),
      attempt?.diagnostics.length > 0 && h("section.callout.waiting", { key: "diagnostics" }, h("h2", null, "Diagnostics"), h("pre.said", null, attempt.diagnostics.join("\n"))),
      noted.attempt === attempt?.number && noted.notes.length > 0 && notes(noted.notes),
      action.kind === "action" ? logOf(job, action, attempt) : (action.kind === "group" ? members : items).show(data),
      given.show(data),
      action.attempts.length > 0 && attempts(action, attempt, choose),
      h("div.columns", { key: "rest" },
        data.use && resources(data.use, action),
        data.suggestions?.length > 0 && suggestions(data.suggestions),
        Object.keys(action.outputs).length > 0 && section("Outputs", isEarlier && h("span.dim", null, "Of the latest attempt"), facts(Object.entries(action.outputs).map(([key, value]) => [key, code(shortened(value))]))),
        (kept.files.length > 0 || kept.errorText) && artifacts(job, kept),
        details(data, attempt, link)),
    ];
  }

  function logOf(job, action, attempt) {
    if (action.cached_from) {
      return section("Log", null, empty("It didn't run", "Its result is cached from ", h("a", { href: jobLink(action.cached_from, { action: name }) }, action.cached_from), "."));
    }
    if (!attempt?.started) {
      const never = attempt?.ended || isOver(action.state);
      return section("Log", null, empty(never ? "Nothing ran" : "It hasn't started", attempt?.message || (never ? "So there is no output." : "Its output will show here as it comes.")));
    }
    if (log?.attempt !== attempt.number) {
      log?.close();
      log = new Log(job.id, name, attempt.number);
    }
    return log.box;
  }
}

function shownAttempt(action) {
  return action.attempts[Number(query.get("attempt")) - 1] ?? action.attempts.at(-1);
}

function shortened(value) {
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return text.length > 2000 ? `${text.slice(0, 2000)}…` : text || " ";
}

function stateOf(attempt) {
  if (!attempt.ended) return attempt.started ? "running" : "queued";
  if (attempt.reason === "canceled") return "canceled";
  return attempt.reason === "exit" && attempt.exit_code === 0 ? "complete" : "failed";
}

/** Says which attempt the page shows, where the action's state would give a wrong idea of it. */
function aboutAttempt(action, attempt, onChoose) {
  if (!attempt?.ended || action.cached_from) return null;
  const [latest, state] = [action.attempts.at(-1), stateOf(attempt)];
  if (attempt === latest && [state, "failed"].includes(action.state)) return null;
  const ending = { complete: "succeeded", failed: "failed", canceled: "was canceled" }[state];
  const cause = state === "failed" && attempt.message ? `: ${attempt.message}` : "";
  const standing = action.state === "failed" ? "has failed" : `is ${action.state}`;
  return h("section.callout", { key: "attempt", class: state },
    h("div.line", null,
      h("h2", null, icon(state), h("span", null, `This is attempt ${attempt.number} of ${latest.number}, which ${ending}`, h("span.said", null, `${cause}. The action ${standing}.`))),
      attempt !== latest && button("Show the latest", () => onChoose(""))));
}

/** Says what the node's state and message leave out. */
function standing({ action, held_up_by: blockers }, link) {
  const done = action.intervention;
  const lines = [
    ...blockers.map((each) => ["Held up by ", link(each.action), `, which is ${each.state}`, each.message && `: ${each.message}`]),
    action.stale && `Its result may be out of date: ${action.stale_reason}`,
    done && `${DONE[done.verb]} by ${done.by}, ${moment(done.at)}`,
    action.cache_miss && `Not taken from the cache: ${action.cache_miss}`,
  ].filter(Boolean);
  return lines.length > 0 && h("section.callout", { key: "standing" }, lines.map((line) => h("p.said", null, line)));
}

function notes(written) {
  const line = ({ time, level, text }) => h("li", { class: NOTE_TONES[level] },
    h("time.dim.tight", { datetime: time, title: moment(time) }, new Date(time).toLocaleTimeString()), h("b", null, level), h("span.said", null, text));
  return section("Notes", null, h("ol.notes", { tabindex: 0, "aria-label": "Notes" }, written.map(line)));
}

function attempts(action, shown, onChoose) {
  const many = action.attempts.length > 1;
  const number = (each) => (many ? choice("Log", [[each.number, `#${each.number}`]], shown.number, onChoose) : `#${each.number}`);
  return section("Attempts", many && h("span.dim", null, "Choose one for its log and what it was given"), table(action.attempts.slice(-100).toReversed(), (each) => each.number, [
    ["Attempt", number, "tight"],
    ["Result", (each) => h("span.result", null, icon(stateOf(each)), h("span.said", null, each.message || stateOf(each)))],
    ["Started", (each) => each.started && moment(each.started), "minor tight dim"],
    ["Where", (each) => (each.unit ? `unit ${each.unit}` : each.worker ?? each.node), "minor tight dim"],
    ["Peak memory", (each) => each.peak_memory && `${bytes(each.peak_memory)} of ${bytes(each.memory)}`, "minor number"],
    ["Time", took, "number"],
  ]));
}

function resources({ asked, memory, millicores, suggestion }, action) {
  const gauge = (label, used, wanted, show) => h("div.gauge", null,
    h("div.line", null, h("span", null, label), h("span.dim", null, `${show(used)} at its peak, of ${show(wanted)} requested`)),
    h("span.progress", null, h("span.running", { style: `width:${Math.min(100, (100 * used) / wanted)}%` })));
  return section("Resource use", action.kind !== "action" && h("span.dim", null, `The most of any ${action.kind === "loop" ? "round" : "instance"}`), h("div.padded", null,
    gauge("Memory", memory, asked.memory, bytes),
    gauge("CPU", millicores, asked.millicores, (amount) => (amount < 1000 ? `${amount}m` : plural(Number((amount / 1000).toFixed(1)), "core"))),
    suggestion && h("p", null, "It would suit ", code(`resources: ${suggestion}`))));
}

function suggestions(sizes) {
  return section("Resource use", null, h("div.padded", null, sizes.map(([step, size]) => h("p.said", null, `${step} would suit `, code(`resources: ${size}`)))));
}

function artifacts(job, { files, wanted, errorText }) {
  const link = (file) => h("a.clip", { href: apiAddress(`/jobs/${job.id}/artifact`, { ...wanted, path: file.path }), download: true }, file.path);
  return section("Artifacts", null, problem(errorText),
    files.length > 0 && table(files.slice(0, MAX_FILES), (file) => file.path, [["File", link, "wide"], ["Size", (file) => bytes(file.size), "number"]]),
    files.length > MAX_FILES && h("p.padded.dim", null, `For all ${count(files.length)}: `, code(`leader artifacts ${job.id} --to DIR`)));
}

function details({ action, item, whole_item: whole, needs, until }, attempt, link) {
  const pairs = [
    ["Item", action.kind !== "action" && whole !== item && whole && code(shortened(whole))],
    ["Uses", action.uses && code(action.uses)],
    ["Repeats", until && ["until ", code(until.until), `, at most ${plural(until.max, "round")}`]],
    ["Needs", needs.length > 0 && needs.map((need, index) => [index > 0 && ", ", link(need)])],
    ["Answer", action.approval && `${action.approval.approved ? "approved" : "rejected"} by ${action.approval.by}, ${moment(action.approval.at)}`],
    ["Comment", action.approval?.comment],
    ["Approvers", action.approvers?.names.join(", ")],
    ["Container", attempt && code(attempt.container)],
    ["Lock", attempt?.lock && code(attempt.lock)],
    ["Commit", attempt?.commit && code(attempt.commit)],
    ["Spark application", attempt?.application_id],
  ];
  return pairs.some(([, value]) => value) && section("Details", null, facts(pairs));
}
