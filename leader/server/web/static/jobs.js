// Shows the list of jobs, below the recent results of the names that ran last.

import { address, get, may, whyNot } from "./api.js";
import { h } from "./dom.js";
import { clock, count, jobLink, moment, plural, relative, shownState, source, took } from "./format.js";
import { badge, button, buttonRow, choice, code, empty, icon, live, problem, query, table, when } from "./parts.js";
import { pipelineLink } from "./runs.js";

const PAGE = 25;
const MAX_UNREADABLE = 5;
const MAX_YOURS = 5;
export const FILTERS = ["search", "state", "name", "user", "team", "schedule", "pipeline", "waiting", "waiting_for", "since", "until"];
const STATES = ["running", "queued", "failed", "complete", "canceled"];
const WAITING = "waiting";

export function jobsPage(page) {
  page.setTitle("Jobs");
  const view = live(page, load, draw);
  let names = [];
  // Without the names, the list only lacks its field for them.
  get("/pages/home/names").then((found) => {
    names = found;
    view.draw();
  }, () => {});
  const filter = (changes) => {
    query.set({ ...changes, cursor: "" });
    view.draw();
    view.reload();
  };
  const choose = (state) => filter(state === WAITING ? { state: "", waiting: "true", waiting_for: "anyone" } : { state, waiting: "", waiting_for: "" });

  async function load() {
    const wanted = { ...filters(), cursor: query.get("cursor") };
    const yours = await findYours();
    return { ...(await findJobs(wanted)), wanted, yours, latest: names.length ? [] : await get("/pages/pipelines") };
  }

  function draw({ jobs, next, unreadable = [], refusal, wanted, yours, latest }) {
    const filtered = Object.values(wanted).some(Boolean);
    const head = h("div.page-head", { key: "head" }, h("h1", null, "Jobs"), buttonRow(whyNot(), [h("a.button.primary", { href: "/new" }, "Start a job")]));
    if (!jobs.length && !filtered && !unreadable.length) {
      return [head, empty("No jobs yet", may() && ["Start one here, or in a terminal with ", code("leader init demo && cd demo && leader run"), ". "], "It will show at once.")];
    }
    const chips = ["name", "user", "team", "schedule", !names.length && "pipeline"].filter((name) => name && query.get(name)).map((name) => button(`${name}: ${query.get(name)} ×`, () => filter({ [name]: "" }), "chip"));
    return [
      head,
      yours.jobs.length > 0 && waitingForYou(yours),
      !names.length && h("ul.pipelines", { key: "names", "aria-label": "Latest results by name" }, latest.map(resultsOf)),
      unreadable.length > 0 && unreadableJobs(unreadable),
      h("section.card", { key: "jobs" },
        h("div.card-head", null,
          h("input", { type: "search", "aria-label": "Search jobs", placeholder: "Search by name or id", value: query.get("search"), oninput: (event) => filter({ search: event.target.value }) }),
          names.length > 0 && pipelineField(names, filter),
          h("div.period", { key: "period" }, dateField("From", "since", filter), dateField("To", "until", filter)),
          chips,
          choice("State", [["", "all"], ...STATES.map((state) => [state, state]), [WAITING, "needs approval"]], query.get("waiting") ? WAITING : query.get("state"), choose)),
        refusal && h("div.padded", { key: "refusal" }, problem(refusal)),
        jobs.length ? jobTable(jobs) : empty("No job matches", next ? "None among the latest. Go on with the older ones, or " : "Search for less, or ", h("a", { href: "/jobs" }, "clear the filters"), "."),
        (next || wanted.cursor) && h("div.pager", { key: "pager" },
          wanted.cursor && h("a.button", { href: address("/jobs", { ...wanted, cursor: "" }) }, "Newest"),
          next && h("a.button", { href: address("/jobs", { ...wanted, cursor: next }) }, "Older"))),
    ];
  }
}

export const findYours = () => get("/jobs", { waiting: true, waiting_for: "me", limit: MAX_YOURS });
const filters = () => Object.fromEntries(FILTERS.map((name) => [name, query.get(name)]));
const narrowed = (changes) => address("/jobs", { ...filters(), ...changes });

/** Asks for a page of jobs. If the filters are refused, it gives the reason, so that they stay there to be changed. */
async function findJobs(wanted) {
  const [since, until] = [midnight(wanted.since, 0), midnight(wanted.until, 1)];
  if (Date.parse(until) <= Date.parse(since)) return { jobs: [], refusal: "“To” is before “From”." };
  try {
    return await get("/jobs", { ...wanted, since, until, limit: PAGE });
  } catch (error) {
    if (error.status !== 400) throw error;
    return { jobs: [], refusal: error.message };
  }
}

/** Gives the start of a day in the browser's zone, as the server would take a date as UTC. Other text is passed on. */
function midnight(day, daysLater) {
  const date = new Date(`${day}T00:00`);
  if (!/^\d{4}-\d\d-\d\d$/.test(day) || Number.isNaN(date.getTime())) return day;
  date.setDate(date.getDate() + daysLater);
  return date.toISOString();
}

function pipelineField(names, filter) {
  const oninput = ({ target }) => filter({ pipeline: target.value.trim() });
  return [
    h("input.pipeline-filter", { key: "pipeline", list: "pipeline-names", "aria-label": "Pipeline", placeholder: "Any pipeline", autocomplete: "off", value: query.get("pipeline"), oninput }),
    h("datalist", { key: "names", id: "pipeline-names" }, names.map((value) => h("option", { value }))),
  ];
}

function dateField(label, name, filter) {
  // A date that is half typed has no value, and drawing that would clear the field.
  const onchange = ({ target }) => {
    if (!target.validity.badInput) filter({ [name]: target.value });
  };
  return h("label", null, h("span.dim", null, label), h("input", { type: "date", max: "9998-12-31", value: query.get(name), onchange }));
}

export function waitingForYou({ jobs, next }) {
  return h("section.callout.waiting", { key: "yours", "aria-label": "Waiting for you" },
    h("h2", null, icon("waiting"), "Waiting for you"),
    jobs.map((job) => h("p.clip", { key: job.id }, h("a", { href: jobLink(job.id) }, `Answer ${job.id}`), h("span.dim", null, ` of ${job.user}`))),
    next && h("a", { key: "all", href: address("/jobs", { waiting: "true", waiting_for: "me" }) }, "See all"));
}

function unreadableJobs(jobs) {
  return h("section.callout.waiting", { key: "unreadable", role: "alert" },
    h("h2", null, `${plural(jobs.length, "job")} can't be read, and ${jobs.length === 1 ? "is" : "are"} left out of the list`),
    jobs.slice(0, MAX_UNREADABLE).map((job) => h("p.said", null, job.message)),
    jobs.length > MAX_UNREADABLE && h("p.dim", null, `And ${count(jobs.length - MAX_UNREADABLE)} more.`));
}

function resultsOf({ name, jobs }) {
  const run = (job) => {
    const told = `${job.id}: ${shownState(job)}`;
    return h("a", { key: job.id, href: jobLink(job.id), title: `${told}, ${moment(job.created)}`, tabindex: -1 }, icon(shownState(job), told));
  };
  // A search or a schedule picks a pipeline too, and could contradict the card.
  const link = narrowed({ name, search: "", schedule: "", pipeline: "" });
  return h("li.card", { key: name },
    h("div.line", null, h("a.name", { href: link }, name), jobs[0] && h("small", null, when(jobs[0].created))),
    h("div.runs", null, jobs.toReversed().map(run)));
}

export function jobTable(jobs) {
  const trigger = ({ trigger: { kind, user, backfill } }) => (backfill ? "backfill" : kind === "call" ? user : kind);
  const by = (job) => job.pipeline && job.trigger ? trigger(job) : job.schedule
    ? h("a.plain", { href: narrowed({ schedule: job.schedule }) }, `schedule ${job.schedule}`)
    : h("a.plain", { href: narrowed({ user: job.user }) }, job.user);
  const created = ({ created }) => [h("time", { datetime: created, title: moment(created) }, clock(created)), h("small.clip", null, relative(created))];
  const revision = (job) => [job.branch, job.commit?.slice(0, 7)].filter(Boolean).join(" ");
  return table(jobs, (job) => job.id, [
    ["State", (job) => badge(shownState(job)), "tight"],
    ["Job", (job) => [h("a.name", { href: jobLink(job.id) }, job.id), h("small.clip.phone-only", null, job.pipeline ?? job.name), remark(job)], "wide widest"],
    ["Pipeline or name", (job) => (job.pipeline
      ? h("a.clip", { href: pipelineLink(job.pipeline), title: job.pipeline }, job.pipeline)
      : h("a.plain.clip", { href: narrowed({ name: job.name }), title: job.name }, job.name)), "minor wide narrower"],
    ["Source", (job) => [h("span.clip", { title: job.repo }, source(job)), h("small.clip", null, revision(job))], "minor wide narrower dim"],
    ["By", (job) => [by(job), job.team && h("small.block", null, h("a.plain", { href: narrowed({ team: job.team }) }, `team ${job.team}`))], "minor tight"],
    ["Created", created, "tight"],
    ["Time", took, "minor number"],
  ]);
}

/** Says what the state leaves out: why the job failed, or what it waits for. */
function remark(job) {
  const asks = !job.canceling && job.awaiting_approval.length > 0;
  const parts = [
    asks && `needs approval: ${job.awaiting_approval.join(", ")}`,
    job.state === "running" && !job.leader ? "no leader" : job.failure || job.message.split("\n")[0],
  ];
  const text = parts.filter(Boolean).join("; ");
  return text && h("small.remark", { class: asks && "waiting", title: text }, text);
}
