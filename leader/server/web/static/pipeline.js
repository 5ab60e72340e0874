// Shows one pipeline: what needs a person, its runs, its triggers, and the pipelines before and after it.

import { address, get, post, whyNot } from "./api.js";
import { h } from "./dom.js";
import { durations } from "./durations.js";
import { clock, count, duration, jobLink, moment, relative, setServerTime, source } from "./format.js";
import { atOnce } from "./forms.js";
import { Grid } from "./grid.js";
import { badge, button, buttonRow, code, empty, facts, icon, live, query, section, when } from "./parts.js";
import { backfillDialog, removeDialog, runDialog } from "./pipeline_forms.js";
import { listed, needOf, needText, pipelineLink, strip, triggerWords } from "./runs.js";

const POLL_MS = 1000;
const MAX_NEIGHBOURS = 20;
const CATCH_UP = { latest: "The latest missed slot is caught up.", all: "All missed slots are caught up.", none: "No missed slot is caught up." };
const OPEN_JOB = { failed: "See why", approval: "Answer" };

export function pipelinePage(page, name) {
  page.setTitle(name);
  const grid = new Grid(() => view.draw());
  const view = live(page, load, draw, POLL_MS);

  async function load(known) {
    const fresh = await get(`/pages/pipelines/${name}`, { cursor: query.get("cursor"), version: known?.version });
    if (fresh) setServerTime(fresh.now);
    return fresh;
  }

  function draw(data) {
    const { pipeline } = data;
    return [
      h("div.page-head", { key: "head" },
        h("div", null,
          h("p.crumbs", null, h("a", { href: "/" }, "Pipelines")),
          h("div.title", null, h("h1", null, pipeline.name), h("span", { role: "status" }, pipeline.paused && badge("paused"))),
          h("p.dim", null, "Runs ", pipeline.triggers.schedule.length > 0 && "at ", triggerWords(pipeline.triggers), " · ", h("a", { href: address("/jobs", { pipeline: pipeline.name }) }, "All its jobs"))),
        buttons(data)),
      pipeline.attention.map((need, index) => callout(need, index, pipeline)),
      figures(data),
      data.runs.length ? grid.show(data) : h("section.card", { key: "no runs" }, noRuns(data)),
      durations(data),
      neighbours(data),
      h("div.columns", { key: "about" }, triggers(pipeline), about(pipeline)),
    ];
  }

  function buttons(data) {
    const { pipeline } = data;
    const verb = pipeline.paused ? "Resume" : "Pause";
    return buttonRow(whyNot(pipeline.owner, pipeline.team), [
      button("Remove…", () => removeDialog(pipeline, () => page.go("/"))),
      data.slot_zone && button("Backfill…", () => backfillDialog(data, view.reload)),
      // One key for both keeps the focus on the button.
      h("button", { key: "pause", type: "button", onclick: atOnce(verb, () => post(`/pipelines/${name}/${verb.toLowerCase()}`).then(view.reload)) }, verb),
      button("Run…", () => runDialog(data, (job) => page.go(jobLink(job.id))), "primary"),
    ]);
  }
}

function noRuns({ pipeline }) {
  if (query.get("cursor")) return empty("No older runs", h("a", { href: pipelineLink(pipeline.name) }, "See the newest"));
  return empty("No runs yet", pipeline.next_slot ? `The first is due ${relative(pipeline.next_slot)}. ` : "", "Run starts one now.");
}

function callout(need, index, { load_error: failure, commit }) {
  const [tone, title] = needOf(need);
  const key = `need ${index}`;
  if (need.kind === "load-error") {
    return h("section.callout.failed", { key },
      h("h2", null, icon(tone), h("span", null, "The commit ", code(failure.commit.slice(0, 10)), " doesn't load")),
      h("pre.note", { tabindex: 0 }, failure.message),
      h("p.dim", null, "This began ", when(failure.since), ". Until a commit loads, ", code(commit.slice(0, 10)), " stays in force."));
  }
  return h("section.callout", { key, class: tone },
    h("div.line", null,
      h("h2", null, icon(tone), h("span", null, `${title}: `, h("span.said", null, needText(need)))),
      need.job && h("a.button", { href: jobLink(need.job), title: need.job }, OPEN_JOB[need.kind] ?? "See the job")));
}

function figures({ pipeline }) {
  const decided = pipeline.runs.filter((run) => run.state === "complete" || run.state === "failed");
  const complete = decided.filter((run) => run.state === "complete").length;
  const { next_slot: next, last_completed: last, usual_seconds: usual } = pipeline;
  const figure = (title, value, note) => h("div", null, h("dt", null, title), h("dd", null, h("b", null, value || "–"), h("small.clip", null, note)));
  return h("dl.card.figures", { key: "figures" },
    figure("Next run", next && relative(next).replace("just now", "now"), next ? clock(next) : pipeline.paused ? "It is paused." : "It has no schedule."),
    figure("Last complete", when(last), last ? clock(last) : "No job has completed."),
    figure("Usual duration", usual !== null && duration(usual), "A recent median"),
    figure("Complete", decided.length > 0 && `${complete} of ${decided.length}`, "Of the latest runs"));
}

function neighbours({ pipeline, neighbours: known }) {
  const { upstream, downstream } = pipeline;
  if (!upstream.length && !downstream.length) return null;
  const one = (name) => (Object.hasOwn(known, name)
    ? h("li", { key: name }, h("a.name.clip", { href: pipelineLink(name) }, name), known[name].paused && h("span.tag", null, "paused"), strip(known[name].runs))
    : h("li.missing", { key: name }, h("span.clip", null, name), h("small", null, "no such pipeline")));
  const side = (title, names, none) => h("div", null, h("small", null, title),
    h("ul", { "aria-label": title }, names.slice(0, MAX_NEIGHBOURS).map(one),
      names.length > MAX_NEIGHBOURS && h("li.missing", { key: "" }, `and ${count(names.length - MAX_NEIGHBOURS)} more`),
      !names.length && h("li.missing", { key: "" }, none)));
  const before = upstream.length > 1 ? `Runs after ${pipeline.triggers.after.needs} of` : "Runs after";
  const arrow = h("span.arrow", { "aria-hidden": "true" }, "→");
  return section("Before and after", null, h("div.neighbours", { key: "sides" },
    side(before, upstream, "No pipeline"), arrow, h("b.clip.self", null, pipeline.name), arrow, side("Is followed by", downstream, "No pipeline")));
}

function triggers({ triggers: { schedule, push, after }, due, expect_every: expectEvery, channels, name }) {
  const params = (given) => Object.entries(given).map(([key, value]) => h("small.block", null, code(`${key}=${value}`)));
  const channel = (each) => h("span.block", null, each.name, h("small", null, ` on ${each.on.join(", ")}`), each.problem && h("small.block.wrong", null, `It ${each.problem}.`));
  return section("Triggers and alerts", null, facts([
    ...schedule.map((each) => ["Schedule", [code(each.cron), ` in ${each.timezone}`, h("small.block", null, each.in_order && "Each slot waits for the one before. ", CATCH_UP[each.catch_up]), params(each.params)]]),
    ["Push", push && [push.paths.length ? ["If these change: ", listed(push.paths.map(code))] : "Each new head", params(push.params)]],
    ["After", after && [after.pipelines.join(after.needs === "all" ? " and " : " or "), schedule.length > 0 && h("small.block", null, "Each slot waits for theirs."), params(after.params)]],
    ["Call", code(`POST /api/v1/pipelines/${name}/runs`)],
    ["Due", due && `${duration(due)} after the slot`],
    ["Expected", expectEvery && `every ${duration(expectEvery)}`],
    ["Alerts", channels.length ? channels.map(channel) : h("span.dim", null, "None: it has no ", code("notify"))],
  ]));
}

function about(pipeline) {
  const params = Object.entries(pipeline.params).map(([name, value]) => h("span.block", null, code(`${name}=${value}`)));
  return section("Source", null, facts([
    ["Repository", h("span", { title: pipeline.repo }, source(pipeline))],
    ["Branch", pipeline.branch ?? "the default"],
    ["In force", [code(pipeline.commit.slice(0, 10)), h("small", null, " loaded ", when(pipeline.loaded))]],
    ["Environment", pipeline.env],
    ["Parameters", params.length > 0 && params],
    ["Unit", pipeline.unit],
    ["Priority", pipeline.priority || null],
    ["Owner", pipeline.owner],
    ["Team", pipeline.team && h("a", { href: address("/", { q: pipeline.team }) }, pipeline.team)],
    ["Added", moment(pipeline.created)],
  ]));
}
