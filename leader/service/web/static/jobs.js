// The list of jobs, under each pipeline's recent results.

import { address, get, may } from "./api.js";
import { h } from "./dom.js";
import { jobLink, moment, source, took } from "./format.js";
import { badge, button, choice, code, empty, icon, live, query, table, when } from "./parts.js";

const PAGE = 25;
const FILTERS = ["search", "state", "name", "user", "schedule"];
const STATES = ["running", "queued", "failed", "complete", "canceled"];

export function jobsPage(page) {
  page.setTitle("Jobs");
  const view = live(page, load, draw);
  const filter = (changes) => {
    query.set({ ...changes, cursor: "" });
    view.draw();
    view.reload();
  };

  async function load() {
    const wanted = Object.fromEntries([...FILTERS, "cursor"].map((name) => [name, query.get(name)]));
    const found = await get("/jobs", { ...wanted, limit: PAGE });
    return { ...found, wanted, pipelines: await get("/pages/pipelines") };
  }

  function draw({ jobs, next, wanted, pipelines }) {
    const filtered = Object.values(wanted).some(Boolean);
    const head = h("div.page-head", { key: "head" }, h("h1", null, "Jobs"), may() && h("a.button.primary", { href: "/new" }, "Start a job"));
    if (!jobs.length && !filtered) {
      return [head, empty("No jobs yet", may() && ["Start one here, or in a terminal with ", code("leader init demo && cd demo && leader run"), ". "], "It will show at once.")];
    }
    const chips = ["name", "user", "schedule"].filter(query.get).map((name) => button(`${name}: ${query.get(name)} ×`, () => filter({ [name]: "" }), "chip"));
    return [
      head,
      h("ul.pipelines", { key: "pipelines", "aria-label": "Pipelines" }, pipelines.map(pipeline)),
      h("section.card", { key: "jobs" },
        h("div.card-head", null,
          h("input", { type: "search", "aria-label": "Search jobs", placeholder: "Search by name or id", value: query.get("search"), oninput: (event) => filter({ search: event.target.value }) }),
          chips,
          choice("State", [["", "all"], ...STATES.map((state) => [state, state])], query.get("state"), (state) => filter({ state }))),
        jobs.length ? list(jobs) : empty("No job matches", next ? "None among the latest. Go on with the older ones, or " : "Search for less, or ", h("a", { href: "/" }, "clear the filters"), "."),
        (next || wanted.cursor) && h("div.pager", { key: "pager" },
          wanted.cursor && h("a.button", { href: address("/", { ...wanted, cursor: "" }) }, "Newest"),
          next && h("a.button", { href: address("/", { ...wanted, cursor: next }) }, "Older"))),
    ];
  }
}

function pipeline({ name, jobs }) {
  const run = (job) => h("a", { key: job.id, href: jobLink(job.id), title: `${job.id}: ${job.state}, ${moment(job.created)}`, tabindex: -1 }, icon(job.state, `${job.id}: ${job.state}`));
  return h("li.card", { key: name },
    h("div.line", null, h("a.name", { href: address("/", { name }) }, name), jobs[0] && h("small", null, when(jobs[0].created))),
    h("div.runs", null, jobs.toReversed().map(run)));
}

function list(jobs) {
  const by = (job) => job.schedule
    ? h("a.plain", { href: address("/", { schedule: job.schedule }) }, `schedule ${job.schedule}`)
    : h("a.plain", { href: address("/", { user: job.user }) }, job.user);
  const remark = (job) => (job.state === "running" && !job.leader ? "no leader" : job.message.split("\n")[0]);
  return table(jobs, (job) => job.id, [
    ["State", (job) => badge(job.state), "tight"],
    ["Job", (job) => [h("a.name", { href: jobLink(job.id) }, job.id), remark(job) && h("small.clip", null, remark(job))], "wide"],
    ["Source", (job) => h("span.clip", { title: job.repo }, source(job)), "minor wide dim"],
    ["Revision", (job) => [job.branch, job.branch && job.commit && " ", job.commit && code(job.commit.slice(0, 7))], "minor tight"],
    ["By", by, "minor tight"],
    ["Created", (job) => when(job.created), "tight dim"],
    ["Time", took, "minor number"],
  ]);
}
