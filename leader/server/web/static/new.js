// Starts a job, or adds a schedule, from a form that is built from the job's parameters.

import { get, may, post, session } from "./api.js";
import { h, render } from "./dom.js";
import { jobLink, plural } from "./format.js";
import { TYPING_MS, field, offered, sortRefusal, tick } from "./forms.js";
import { followsOthers, givenParams, paramFields } from "./params.js";
import { code, empty, problem, query } from "./parts.js";
import { teamChoices, teamField } from "./teams.js";

const SOURCE = ["repo", "branch", "path", "env", "unit", "team"];
const TIMING = ["name", "cron", "timezone", "catch_up"];
const CATCH_UP = [["latest", "Run the latest"], ["all", "Run them all"], ["none", "Run none"]];

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const valuesOf = (form, names) => Object.fromEntries(names.map((name) => [name, form.elements.namedItem(name)?.value.trim() ?? ""]));

export async function newJobPage(page) {
  const scheduling = Boolean(query.get("schedule"));
  const title = scheduling ? "Add a schedule" : "Start a job";
  page.setTitle(title);
  if (!may()) return render(page.main, empty("Your role can't start jobs", `${session.user.name} is a viewer. Ask an admin for an operator's token.`));
  // The history's entry keeps what is typed over a reload, and over a visit to another page.
  const typed = new Map(history.state?.typed);
  const state = {
    source: Object.fromEntries(SOURCE.map((name) => [name, query.get(name)])),
    job: null, name: history.state?.name, timing: history.state?.timing, recent: [], teams: [], busy: false, errorText: "", wrong: {},
    limits: { until: [], no_cache: false },
    // `job` was loaded from another source than the fields now name, or with other values.
    moved: false, outdated: false, refreshes: 0,
    // The same key is sent each time, so that a second click or a repeated request starts no second job.
    key: newKey(), sent: new Set(), startedEarlier: null,
  };
  let timer;

  const attempt = (work) => async (event) => {
    event?.preventDefault();
    if (state.busy) return;
    draw({ busy: true, errorText: "", wrong: {} });
    await work(event?.target).then(() => draw({ busy: false }), (error) => draw({ busy: false, ...sortRefusal(error, page.main) }));
  };
  const sourceBody = () => Object.fromEntries(Object.entries(state.source).filter(([, value]) => value));
  const given = () => givenParams(state.job.declared, typed);

  const load = attempt(async (form) => {
    if (form) state.source = valuesOf(form, SOURCE);
    query.set(state.source);
    const [source, mine] = [sourceBody(), ++state.refreshes];
    const job = await post("/pages/form", source);
    if (mine !== state.refreshes) return;
    Object.assign(state, { job, moved: false, outdated: false });
    state.timing ??= { name: job.name.replace(/[^\w.-]+/g, "-").slice(0, 40), timezone: Intl.DateTimeFormat().resolvedOptions().timeZone, catch_up: "latest" };
    const { until, no_cache } = state.limits;
    state.limits = { until: until.filter((name) => job.steps.includes(name)), no_cache: no_cache && job.has_cache };
    if (state.limits.until.length || state.limits.no_cache) refreshSoon();
    else if (typed.size) paramsChanged();
    setTimeout(() => page.main.querySelector(".second :is(input, select, textarea, button)")?.focus());
  });

  function sourceChanged() {
    clearTimeout(timer);
    draw({ moved: true, errorText: "", wrong: {}, refreshes: state.refreshes + 1 });
  }

  function remember() {
    const form = page.main.querySelector(".second");
    if (!form || page.signal.aborted) return;
    const timing = scheduling ? valuesOf(form, TIMING) : null;
    history.replaceState({ ...history.state, typed: [...typed], name: state.name, timing }, "");
  }

  function paramsChanged() {
    if (state.job.declared.some(followsOthers)) refreshSoon();
    else draw();
  }

  function limitsChanged({ target: { form } }) {
    const until = form.elements.until?.value.trim();
    state.limits = { until: until ? [until] : [], no_cache: Boolean(form.elements.no_cache?.checked) };
    refreshSoon();
  }

  function refreshSoon() {
    clearTimeout(timer);
    if (state.moved) return draw();
    draw({ outdated: true, refreshes: state.refreshes + 1 });
    timer = setTimeout(refresh, TYPING_MS);
  }

  async function refresh() {
    const mine = state.refreshes;
    const asked = post("/pages/form", { ...sourceBody(), ...state.limits, commit: state.job.commit, params: given() });
    const result = await asked.then((job) => ({ job, outdated: false, errorText: "" }), (error) => ({ errorText: error.message }));
    if (mine === state.refreshes) draw(result);
  }

  const submit = attempt(async (form) => {
    if (state.moved) return;
    const body = { ...sourceBody(), params: given() };
    if (scheduling) {
      await post("/schedules", { ...body, ...valuesOf(form, TIMING) });
      return page.go("/schedules");
    }
    Object.assign(body, state.limits, { commit: state.job.commit });
    // A value that the job can't use is reported here, where it can still be changed.
    const checked = await post("/pages/form", { ...body, to_run: true });
    state.sent.add(JSON.stringify(body));
    const job = await post("/jobs", { ...body, name: state.name ?? checked.name, key: state.key });
    if (job.new || state.sent.size === 1) return page.go(jobLink(job.id));
    Object.assign(state, { startedEarlier: job.id, key: newKey(), sent: new Set() });
  });

  function draw(changes) {
    Object.assign(state, changes);
    if (page.signal.aborted) return;
    const { source, job, busy, moved, wrong } = state;
    const proceed = (label) => [problem(state.errorText), h("div.buttons", { key: "buttons" }, h("button.primary", { "aria-busy": String(busy) }, label))];
    const sourceField = (label, name, props, hint) => field(label, { name, value: source[name], wrong: wrong[name], ...props }, hint);
    render(page.main, h("div.narrow", null,
      h("div.page-head", null, h("h1", null, title)),
      h("form.card.padded", { key: "first", onsubmit: load, oninput: sourceChanged },
        sourceField("Repository", "repo", { required: true, list: "recent", placeholder: "https://example.com/etl.git" }, "A git address, or on the server's own machine a folder's absolute path."),
        h("datalist", { key: "recent", id: "recent" }, state.recent.map((value) => h("option", { value }))),
        h("div.row", { key: "row" },
          sourceField("Branch, tag or commit", "branch", { placeholder: "the default" }),
          sourceField("Folder", "path", { placeholder: "." }),
          sourceField("Environment", "env", { placeholder: "default" }),
          sourceField("Unit", "unit", { placeholder: "as the job says" })),
        teamField(state.teams, { value: source.team, wrong: wrong.team }),
        (!job || moved) && proceed("Load its parameters")),
      job && h("form.card.padded.second", { key: "second", onsubmit: submit, oninput: remember, onclick: remember },
        h("div", null, h("h2", null, state.name ?? job.name), h("p.dim", null, moved ? "The source has changed, so load its parameters again. What you typed is kept." : describe(job, scheduling))),
        paramFields({ declared: job.declared, values: job.params, outdated: state.outdated, typed, onChange: paramsChanged }),
        leftOver(job.declared, typed),
        scheduling ? timingFields(state.timing, wrong) : limitFields(state, limitsChanged),
        state.startedEarlier && startedEarlier(state.startedEarlier),
        !moved && proceed(scheduling ? "Add the schedule" : "Start the job"))));
  }

  draw();
  get("/jobs", { limit: 100 }).then(({ jobs }) => draw({ recent: [...new Set(jobs.map((job) => job.repo))] }), () => {});
  draw({ teams: await teamChoices() });
  if (history.state?.typed) {
    load();
  } else if (query.get("like")) {
    const earlier = await get(`/pages/jobs/${encodeURIComponent(query.get("like"))}/settings`).catch((error) => draw({ errorText: error.message }));
    if (earlier) {
      state.source = Object.fromEntries(SOURCE.map((name) => [name, earlier.source[name] ?? ""]));
      // Another team's job is started again as one's own.
      if (state.teams.some(([name]) => name === earlier.team)) state.source.team = earlier.team;
      state.name = earlier.name;
      for (const [name, value] of Object.entries(earlier.params)) typed.set(name, value);
      load();
    }
  }
}

function describe(job, scheduling) {
  const revision = job.commit && [scheduling ? " now, at " : " at ", code(job.commit.slice(0, 10))];
  return [plural(job.actions, "action"), revision, !job.declared.length && ", and no parameters"];
}

function leftOver(declared, typed) {
  const names = [...typed.keys()].filter((name) => !declared.some((param) => param.name === name));
  return names.length > 0 && h("p.dim", { key: "left over", role: "status" }, `This source has no parameter ${names.join(", ")}. What you typed there is kept, and not sent.`);
}

function startedEarlier(id) {
  return h("p.callout.waiting", { key: "started", role: "alert" },
    "An earlier Start did reach the server: ", h("a", { href: jobLink(id) }, id), " has started, with the values from then. To run these values too, press Start again.");
}

function limitFields({ job, limits, outdated }, oninput) {
  return h("div.fields", { key: "limits", oninput },
    job.steps.length > 1 && field("Run until", { name: "until", options: offered(job.steps, "The end"), value: limits.until[0] }),
    job.has_cache && tick("Ignore the cache", "no_cache"),
    job.limits && !outdated && h("pre.note", { key: "note", role: "status" }, `The job ${job.limits}.`));
}

function timingFields(timing, wrong) {
  return [
    h("div.row", { key: "timing" },
      field("Schedule's name", { name: "name", value: timing.name, required: true, wrong: wrong.name }),
      field("Cron", { name: "cron", value: timing.cron, placeholder: "30 2 * * *", required: true, wrong: wrong.cron }),
      field("Time zone", { name: "timezone", value: timing.timezone, required: true, wrong: wrong.timezone })),
    field("Slots missed while no server ran", { name: "catch_up", value: timing.catch_up, options: CATCH_UP }),
  ];
}
