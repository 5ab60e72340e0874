// Starts a job, or adds a schedule, from a form that is built from the job's parameters.

import { get, may, post, session } from "./api.js";
import { h, render } from "./dom.js";
import { jobLink, plural } from "./format.js";
import { changedParams, field, paramFields } from "./forms.js";
import { code, empty, problem, query } from "./parts.js";

const SOURCE = ["repo", "branch", "path", "env"];
const CATCH_UP = [["latest", "Run the latest"], ["all", "Run them all"], ["none", "Run none"]];

export async function newJobPage(page) {
  const scheduling = Boolean(query.get("schedule"));
  const title = scheduling ? "Add a schedule" : "Start a job";
  page.setTitle(title);
  if (!may()) return render(page.main, empty("Your role can't start jobs", `${session.user.name} is a viewer. Ask an admin for an operator's token.`));
  // So that a second click, or a repeat after a lost answer, starts no second job.
  const nonce = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const state = { source: Object.fromEntries(SOURCE.map((name) => [name, query.get(name)])), given: {}, recent: [], job: null, busy: false, trouble: "" };

  const attempt = (work) => async (event) => {
    event?.preventDefault();
    if (state.busy) return;
    draw({ busy: true, trouble: "" });
    await work(event?.target).then(() => draw({ busy: false }), (error) => draw({ busy: false, trouble: error.message }));
  };
  const sourceBody = () => Object.fromEntries(Object.entries(state.source).filter(([, value]) => value));

  const load = attempt(async (form) => {
    if (form) state.source = Object.fromEntries(SOURCE.map((name) => [name, form.elements[name].value.trim()]));
    query.set(state.source);
    state.job = await post("/pages/form", sourceBody());
    setTimeout(() => page.main.querySelector(".second :is(input, select, textarea, button)")?.focus());
  });

  const submit = attempt(async (form) => {
    const body = { ...sourceBody(), params: changedParams(form, state.job.params) };
    if (scheduling) {
      const timing = Object.fromEntries(["name", "cron", "timezone", "catch_up"].map((name) => [name, form.elements.namedItem(name).value.trim()]));
      await post("/schedules", { ...body, ...timing });
      return page.go("/schedules");
    }
    page.go(jobLink((await post("/jobs", { ...body, name: state.job.name, key: nonce })).id));
  });

  function draw(changes) {
    Object.assign(state, changes);
    if (page.signal.aborted) return;
    const { source, job, busy } = state;
    const proceed = (label) => [problem(state.trouble), h("div.buttons", { key: "buttons" }, h("button.primary", { "aria-busy": String(busy) }, label))];
    render(page.main, h("div.narrow", null,
      h("div.page-head", null, h("h1", null, title)),
      h("form.card.padded", { onsubmit: load, oninput: () => state.job && draw({ job: null, trouble: "" }) },
        field("Repository", { name: "repo", value: source.repo, required: true, list: "recent", placeholder: "https://example.com/etl.git" }, "A git address, or on the server's own machine a folder's absolute path."),
        h("datalist", { key: "recent", id: "recent" }, state.recent.map((value) => h("option", { value }))),
        h("div.row", { key: "row" },
          field("Branch, tag or commit", { name: "branch", value: source.branch, placeholder: "the default" }),
          field("Folder", { name: "path", value: source.path, placeholder: "." }),
          field("Environment", { name: "env", value: source.env, placeholder: "default" })),
        !job && proceed("Load its parameters")),
      job && h("form.card.padded.second", { key: "second", onsubmit: submit },
        h("div", null, h("h2", null, job.name), h("p.dim", null, plural(job.actions, "action"), job.commit && [" at ", code(job.commit.slice(0, 10))], !job.declared.length && ", and no parameters")),
        paramFields(job.declared, { ...job.params, ...state.given }),
        scheduling && timingFields(job),
        proceed(scheduling ? "Add the schedule" : "Start the job"))));
  }

  draw();
  get("/jobs", { limit: 100 }).then(({ jobs }) => draw({ recent: [...new Set(jobs.map((job) => job.repo))] }), () => {});
  if (query.get("like")) {
    const earlier = await get(`/pages/jobs/${encodeURIComponent(query.get("like"))}`).catch((error) => draw({ trouble: error.message }));
    if (earlier) {
      state.source = Object.fromEntries(SOURCE.map((name) => [name, earlier.job[name] ?? ""]));
      state.given = Object.fromEntries(earlier.given.map((name) => [name, earlier.job.params[name]]));
      load();
    }
  }
}

function timingFields(job) {
  return [
    h("div.row", { key: "timing" },
      field("Schedule's name", { name: "name", value: job.name.replace(/[^\w.-]+/g, "-").slice(0, 40), required: true }),
      field("Cron", { name: "cron", placeholder: "30 2 * * *", required: true }),
      field("Time zone", { name: "timezone", value: Intl.DateTimeFormat().resolvedOptions().timeZone, required: true })),
    field("Slots missed while no server ran", { name: "catch_up", options: CATCH_UP }),
  ];
}
