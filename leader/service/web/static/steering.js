// The buttons that cancel, resume and approve.

import { address, may, post } from "./api.js";
import { h } from "./dom.js";
import { isOver } from "./format.js";
import { ask, atOnce, changedParams, field, paramFields, tick } from "./forms.js";
import { button, icon } from "./parts.js";

const MAX_OFFERED = 500;

export function jobButtons({ job, declared, steps }, onDone) {
  const path = `/jobs/${job.id}`;
  const resumable = isOver(job.state) || (job.state === "running" && !job.leader);
  const again = address("/new", { like: job.id });
  const options = () => resumeDialog({ job, declared }, steps.map((step) => step.name), "", onDone);
  const own = [
    !isOver(job.state) && button("Cancel", () => cancelDialog(job, onDone)),
    resumable && button(job.state === "complete" ? "Rerun from…" : "Resume with…", options),
    resumable && job.state !== "complete" && resumeButton("Resume", path, onDone),
  ];
  return h("div.buttons", null, may() && h("a.button", { key: "again", href: again }, "Start another"), may(job.user) && own);
}

export function actionButtons({ job, declared, action }, onDone) {
  if (!may(job.user) || !isOver(job.state)) return null;
  return h("div.buttons", null,
    button("Rerun from here…", () => resumeDialog({ job, declared }, [action.name], action.name, onDone)),
    job.state !== "complete" && resumeButton("Resume the job", `/jobs/${job.id}`, onDone));
}

export function question(job, action, text, onDone) {
  const answer = (verb) => () => post(`/jobs/${job.id}/${verb}`, { action }).then(() => void onDone());
  const reject = () => ask({ title: `Reject ${action}?`, text: "The action fails, and what depends on it is canceled.", verb: "Reject", danger: true, onConfirm: answer("reject") });
  return h("section.callout.waiting", { key: `question ${action}` },
    h("div.line", null,
      h("h2", null, icon("waiting"), h("span", null, `${action} asks: `, h("span.said", null, text))),
      may(job.user)
        ? h("div.buttons", null, button("Reject", reject), button("Approve", atOnce(`Approve ${action}`, answer("approve")), "primary"))
        : h("span.dim", null, `${job.user} or an admin can answer`)),
    !job.leader && h("p.dim", null, "An answer is kept, and takes effect once the job has a leader again."));
}

function resumeButton(label, path, onDone) {
  return button(label, atOnce("Resume", () => post(`${path}/resume`).then(onDone)), "primary");
}

function cancelDialog(job, onDone) {
  ask({
    title: `Cancel ${job.id}?`,
    text: "Its running actions are stopped. What is complete is kept, and it can be resumed.",
    fields: tick("Stop the actions under finally too", "force", job.canceling),
    verb: "Cancel the job",
    danger: true,
    onConfirm: (form) => post(`/jobs/${job.id}/cancel`, { force: form.elements.force.checked }).then(() => void onDone()),
  });
}

function resumeDialog({ job, declared }, actions, from, onDone) {
  const body = (form) => {
    const { branch, reload, start } = form.elements;
    return { branch: branch.value.trim() || null, reload: reload.checked, from: start.value ? [start.value] : [], params: changedParams(form, job.params) };
  };
  const options = actions.length <= MAX_OFFERED ? [["", "Only what has not completed"], ...actions.map((name) => [name, name])] : null;
  ask({
    title: `Resume ${job.id}`,
    text: "What is complete is kept, unless a change here bears on it.",
    fields: [
      field("From", { name: "start", options, value: from }, "That action runs again, with all that comes after it."),
      field("Branch, tag or commit", { name: "branch", placeholder: "The same code as before" }),
      tick(job.snapshot ? "Take the folder's files as they are now" : `Take ${job.branch ?? "the default branch"} as it is now`, "reload"),
      paramFields(declared, job.params),
    ],
    verb: "Resume",
    preview: actions.length ? async (form) => (await post(`/jobs/${job.id}/resume`, { ...body(form), dry_run: true })).summary : null,
    async onConfirm(form) {
      if (!(await post(`/jobs/${job.id}/resume`, body(form))).resumed) throw new Error("It is complete. Choose an action to run again, or change something.");
      onDone();
    },
  });
}
