// Shows the home page: the pipelines and the schedules, with those first that need a person.

import { address, get, may, session, whyNot } from "./api.js";
import { h } from "./dom.js";
import { clock, count, duration, jobLink, moment, relative, setServerTime, source } from "./format.js";
import { findYours, jobTable, waitingForYou } from "./jobs.js";
import { button, buttonRow, choice, code, empty, icon, live, query, section, when } from "./parts.js";
import { addDialog } from "./pipeline_forms.js";
import { needOf, needText, pipelineLink, runState, strip, triggerWords } from "./runs.js";

const POLL_MS = 1500;
const LATEST_JOBS = 15;
const MAX_NEEDS = 2;
const FILTERS = [["all", "all"], ["attention", "attention"], ["running", "running"], ["paused", "paused"]];
const EXAMPLE = `on:
  schedule: "30 2 * * *"
flow:
  - {name: load, run: ./load.sh}`;

export function pipelinesPage(page) {
  page.setTitle("Pipelines");
  const view = live(page, load, draw, POLL_MS);
  const filter = (changes) => {
    query.set({ offset: "", ...changes });
    view.draw();
    view.reload();
  };
  const add = () => addDialog((name) => page.go(pipelineLink(name)));

  async function load(known) {
    const wanted = { search: query.get("q"), show: query.get("show"), offset: query.get("offset") };
    const [fresh, yours] = await Promise.all([get("/pages/home", { ...wanted, version: known?.version }), findYours()]);
    if (fresh) setServerTime(fresh.now);
    const data = { ...(fresh ?? known), yours };
    return data.total ? data : { ...data, jobs: (await get("/jobs", { limit: LATEST_JOBS })).jobs };
  }

  function draw(data) {
    const head = h("div.page-head", { key: "head" }, h("h1", null, "Pipelines"),
      buttonRow(whyNot(), [h("a.button", { href: "/new" }, "Start a job"), button("Add a pipeline…", add, "primary")]));
    const yours = data.yours.jobs.length > 0 && waitingForYou(data.yours);
    if (!data.total) return [head, yours, introduction(), latestJobs(data.jobs)];
    const options = FILTERS.map(([name, text]) => [name, [text, h("span.count", { class: name === "attention" && data.counts[name] > 0 && "failed" }, count(data.counts[name]))]]);
    return [
      head,
      yours,
      session.user.personal && h("section.callout.waiting", { key: "note" }, h("p", null, "Triggers fire only while ", code("leader serve"), " runs on this store. ", code("leader ui"), " fires none.")),
      h("section.card", { key: "list" },
        h("div.card-head", null,
          h("input.roomy", { type: "search", maxlength: 200, "aria-label": "Search pipelines", placeholder: "Search name, repository or team", value: query.get("q"), oninput: (event) => filter({ q: event.target.value }) }),
          choice("Show", options, query.get("show") || "all", (show) => filter({ show: show === "all" ? "" : show }))),
        data.rows.length ? list(data.rows) : nothingFound(),
        pager(data, (offset) => {
          filter({ offset: offset || "" });
          scrollTo(0, 0);
        })),
    ];
  }
}

function introduction() {
  return h("section.card.introduction", { key: "introduction" },
    h("div", null,
      h("h2", null, "No pipelines yet"),
      h("p.dim", null, "A pipeline is a job's folder on a git branch. Add it once, and its ", code("maki.yml"), " says when it runs: on a schedule, on a push, or after another pipeline."),
      may() && h("p.dim", null, "Add one here, or with ", code("leader pipeline add NAME --repo URL"), ".")),
    h("pre.note", null, EXAMPLE));
}

function latestJobs(jobs) {
  const advice = may() && ["Start one here, or in a terminal with ", code("leader init demo && cd demo && leader run"), ". "];
  return section("Latest jobs", h("a", { href: "/jobs" }, "Search all jobs"), jobs.length ? jobTable(jobs) : empty("No jobs yet", advice, "It will show at once."));
}

function nothingFound() {
  if (query.get("show") === "attention" && !query.get("q")) return empty("Nothing needs a person", "No pipeline has failed, is late, or waits for an answer.");
  return empty("No pipeline matches", "Search for less, or ", h("a", { href: "/" }, "clear the filters"), ".");
}

function pager({ offset, matching, page_size: size }, goTo) {
  const step = (label, to, isOff) => h("button", { key: label, type: "button", disabled: isOff, onclick: () => goTo(to) }, label);
  return matching > size && h("div.pager", { key: "pager" },
    h("span.dim", null, `${count(offset + 1)}–${count(Math.min(offset + size, matching))} of ${count(matching)}`),
    step("Previous", Math.max(offset - size, 0), offset === 0), step("Next", offset + size, offset + size >= matching));
}

function list(rows) {
  const titles = [["Pipeline"], ["Latest runs"], ["Last run"], ["Next run"], ["Usually", "number"]];
  return h("table.overview", { key: "table" },
    h("thead", null, h("tr", null, titles.map(([title, kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", null, rows.map(row)));
}

function row(each) {
  const { name, runs, attention, paused } = each;
  const isSchedule = each.kind === "schedule";
  const href = isSchedule ? address("/jobs", { schedule: name }) : pipelineLink(name);
  const state = attention.length ? needOf(attention[0])[0] : paused ? "skipped" : runs[0] ? runState(runs[0]) : "pending";
  const busy = [each.running > 0 && `${count(each.running)} running`, each.queued > 0 && `${count(each.queued)} queued`].filter(Boolean).join(", ");
  return h("tr", { key: name, class: attention.length > 0 && `needy ${state}` },
    h("td.about", null,
      h("div.named", null,
        icon(state, attention.length ? needOf(attention[0])[1] : paused ? "paused" : runs[0] ? state : "no runs yet"),
        h("a.name.clip", { href, title: `${source(each)}${each.branch ? ` at ${each.branch}` : ""}` }, name),
        isSchedule && h("a.tag", { href: "/schedules", title: "It is typed into a command, and not read from git." }, "schedule"),
        paused && h("span.tag", null, "paused")),
      h("small.clip", null, triggerWords(each.triggers), " · ", each.team ? `team ${each.team}` : each.owner),
      attention.slice(0, MAX_NEEDS).map((need) => needLine(need, href)),
      attention.length > MAX_NEEDS && h("small.block", null, h("a.plain", { href }, `and ${attention.length - MAX_NEEDS} more`))),
    h("td.latest", null, strip(runs, attention)),
    h("td.last", null, runs[0] ? when(runs[0].ended ?? runs[0].slot) : h("span.dim", null, "never"), busy && h("small.block", null, busy)),
    h("td.next", null, each.next_slot
      ? [h("time", { datetime: each.next_slot, title: moment(each.next_slot) }, relative(each.next_slot).replace("just now", "now")), h("small.block", null, clock(each.next_slot))]
      : h("span.dim.none", null, "–")),
    h("td.number.usual", null, each.usual_seconds === null ? h("span.dim.none", null, "–") : duration(each.usual_seconds)));
}

function needLine(need, otherwise) {
  const [tone, title] = needOf(need);
  return h("a.need", { class: tone, href: need.job ? jobLink(need.job) : otherwise, title: need.message }, h("b", null, title), " ", needText(need));
}
