// Opens the dialogs that resume a job. Each shows what will run before it can be confirmed.

import { post } from "./api.js";
import { ask, field, offered, tick } from "./forms.js";
import { paramFields } from "./params.js";

const listOf = (control) => (control?.value.trim() ? [control.value.trim()] : []);

/** Resumes a job, from one of `actions` if the user chooses one. */
export function resumeDialog(data, actions, from, onDone) {
  const steps = !from && actions.length > 1;
  open(data, onDone, {
    title: `Resume ${data.job.id}`,
    text: "What is complete is kept, unless a change here bears on it.",
    verb: "Resume",
    hasPreview: actions.length > 0,
    first: [
      field("From", { name: "start", options: offered(actions, "Only what has not completed"), value: from }, "That action runs again, with all that comes after it."),
      steps && field("Run until", { name: "until", options: offered(actions, "The end") }),
    ],
  });
}

export function onlyDialog(data, onDone) {
  const { name } = data.action;
  open(data, onDone, { title: `Rerun only ${name}`, text: "No other action runs. The results after it are kept, and marked as stale.", verb: "Rerun it", fixed: { only: [name] } });
}

export function skipDialog(data, onDone) {
  const { name } = data.action;
  open(data, onDone, { title: `Skip ${name}`, text: "The job is resumed, and what comes after this runs without it.", verb: "Skip it", fixed: { skip: [name] } });
}

function open({ job, declared, given }, onDone, { title, text, verb, first, fixed, hasPreview = true }) {
  const typed = new Map();
  const path = `/jobs/${job.id}/resume`;
  const body = ({ elements }) => ({
    branch: elements.branch.value.trim() || null,
    reload: elements.reload.checked,
    keep_complete: elements.keep_complete?.checked,
    no_cache: elements.no_cache?.checked,
    from: listOf(elements.start),
    until: listOf(elements.until),
    params: Object.fromEntries(typed),
    ...fixed,
  });
  let values = job.params;
  ask({
    title,
    text,
    fields({ previewed, changed, wrong }) {
      values = previewed?.revision.params ?? values;
      return [
        first,
        field("Branch, tag or commit", { name: "branch", placeholder: "The same code as before", wrong: wrong.branch }),
        tick(job.snapshot ? "Take the folder's files as they are now" : `Take ${job.branch ?? "the default branch"} as it is now`, "reload"),
        hasPreview && !fixed?.only && [tick("Keep what is complete, even if its code has changed", "keep_complete"), tick("Ignore the cache", "no_cache")],
        paramFields({ declared, values, outdated: !previewed, typed, fixed: given, onChange: changed }),
      ];
    },
    verb,
    preview: hasPreview ? (form) => post(path, { ...body(form), dry_run: true }) : null,
    async onConfirm(form, previewed) {
      const wanted = body(form);
      const commit = wanted.branch || wanted.reload ? previewed?.revision.commit : null;
      if (!(await post(path, { ...wanted, commit })).resumed) throw new Error("It is complete. Choose an action to run again, or change something.");
      onDone();
    },
  });
}
