// Opens the dialogs that add, run, backfill and remove a pipeline.

import { call, post } from "./api.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { ask, field } from "./forms.js";
import { givenParams, paramFields } from "./params.js";
import { teamChoices, teamField } from "./teams.js";

const RERUN = [["", "Leave them as they are"], ["failed", "Run the failed and canceled ones again"], ["all", "Run them all again, from the start"]];

const filledIn = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));

export async function addDialog(onAdded) {
  const teams = await teamChoices();
  ask({
    title: "Add a pipeline",
    text: "The server follows this branch, and starts jobs as its maki.yml says under “on”.",
    fields: ({ wrong }) => [
      field("Name", { name: "name", required: true, maxlength: 40, placeholder: "nightly-orders", wrong: wrong.name }),
      field("Repository", { name: "repo", required: true, placeholder: "https://example.com/etl.git", wrong: wrong.repo }),
      h("div.row", { key: "row" },
        field("Branch", { name: "branch", placeholder: "the default", wrong: wrong.branch }),
        field("Folder", { name: "path", placeholder: ".", wrong: wrong.path }),
        field("Environment", { name: "env", placeholder: "default", wrong: wrong.env })),
      teamField(teams, { wrong: wrong.team }),
      field("Parameters", { name: "params", multiline: true, rows: 2, class: "json", wrong: wrong.params }, "One KEY=VALUE on each line. They replace the defaults for all of its jobs."),
    ],
    verb: "Add the pipeline",
    async onConfirm(form) {
      const { params = "", ...rest } = filledIn(form);
      onAdded((await post("/pipelines", { ...rest, params: parseParams(params) })).name);
    },
  });
}

function parseParams(text) {
  const lines = text.split("\n").map((line) => line.trim()).filter(Boolean);
  return Object.fromEntries(lines.map((line) => {
    const [, name, value] = line.match(/^([^=]+?)\s*=\s*(.*)$/) ?? [];
    if (!name) throw Object.assign(new Error(`${line} is not KEY=VALUE`), { fields: { params: `“${line}” is not KEY=VALUE` } });
    return [name, value];
  }));
}

export function runDialog({ pipeline, has_params: hasParams }, onStarted) {
  const path = `/pipelines/${pipeline.name}`;
  const typed = new Map();
  // The same values are sent with the same key, so that a request that is repeated starts no second job.
  const keys = new Map();
  let job = null;
  const given = () => (job ? givenParams(job.declared, typed) : {});
  async function preview(form) {
    const loaded = await post(`/pages${path}/form`, { params: given() });
    // The dialog has opened without its fields, so the focus is on a button.
    if (!job) setTimeout(() => form.querySelector("input, select, textarea")?.focus());
    return { ...loaded, summary: `It has ${plural(loaded.actions, "action")} at ${loaded.commit.slice(0, 10)}.` };
  }
  const fields = ({ previewed, changed }) => {
    job = previewed ?? job;
    return job && paramFields({ declared: job.declared, values: job.params, outdated: !previewed, typed, fixed: job.fixed, onChange: changed });
  };
  ask({
    title: `Run ${pipeline.name}`,
    text: `Starts a job now, on the last commit of ${pipeline.branch ?? "the default branch"} that loads.${pipeline.paused ? " The pipeline stays paused." : ""}`,
    ...(hasParams && { fields, preview }),
    verb: "Run",
    async onConfirm() {
      const values = JSON.stringify(given());
      if (!keys.has(values)) keys.set(values, crypto.getRandomValues(new Uint32Array(4)).join("-"));
      await onStarted(await post(`${path}/runs`, { params: given(), key: keys.get(values) }));
    },
  });
}

export function backfillDialog({ pipeline, slot_zone: zone }, onQueued) {
  ask({
    title: `Backfill ${pipeline.name}`,
    text: `Queues a job for each past slot that has had none, on these days in ${zone}. They go below the pipeline's own slots.`,
    fields: [
      h("div.row", { key: "days" }, field("From", { name: "from", type: "date", max: "9999-12-31", required: true }), field("To", { name: "to", type: "date", max: "9999-12-31", required: true })),
      field("Slots that have had a job", { name: "rerun", options: RERUN }, "A job that runs again keeps its id and runs the branch's head. The pipelines after it run again too."),
    ],
    verb: "Queue the jobs",
    async onConfirm(form) {
      const slots = await post(`/pipelines/${pipeline.name}/backfill`, filledIn(form));
      if (!slots.length) throw new Error("These days have no slot in the past.");
      const [fresh, again] = [slots.filter((slot) => slot.new).length, slots.filter((slot) => slot.rerun).length];
      onQueued();
      return `Queued ${plural(fresh, "new job")}, and ${count(again)} to run again. Slots left as they are: ${count(slots.length - fresh - again)}.`;
    },
  });
}

export function removeDialog({ name, downstream }, onRemoved) {
  const followers = downstream.length ? ` These run after it, and will wait for it in vain: ${downstream.join(", ")}.` : "";
  ask({
    title: `Remove ${name}?`,
    text: `Its triggers stop, and its history is deleted. Its jobs stay, but those that are not loaded yet are canceled.${followers}`,
    verb: "Remove",
    danger: true,
    onConfirm: () => call("DELETE", `/pipelines/${name}`).then(onRemoved),
  });
}
