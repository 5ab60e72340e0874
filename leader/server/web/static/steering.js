// Builds the buttons that act on a job or on one of its actions.

import { address, post, whyNot } from "./api.js";
import { h } from "./dom.js";
import { isOver } from "./format.js";
import { ask, atOnce, field, tick } from "./forms.js";
import { markCompleteDialog, retryDialog, stopDialog } from "./intervening.js";
import { button, buttonRow, icon } from "./parts.js";
import { onlyDialog, resumeDialog, skipDialog } from "./resuming.js";

const MAX_COMMENT = 2000;
const isFinished = (job) => job.state === "complete" && !job.partial;

export function jobButtons(data, onDone) {
  const { job, steps } = data;
  const resumable = isOver(job.state) || (job.state === "running" && !job.leader);
  const again = h("a.button", { key: "again", href: address("/new", { like: job.id }) }, "Start another");
  const options = () => resumeDialog(data, steps.map((step) => step.name), "", onDone);
  const own = [
    !isOver(job.state) && button("Cancel", () => cancelDialog(job, onDone)),
    resumable && button(isFinished(job) ? "Rerun from…" : "Resume with…", options),
    resumable && !isFinished(job) && resumeButton("Resume", `/jobs/${job.id}`, onDone),
  ];
  if (whyNot()) return buttonRow(whyNot(), [again, own]);
  return h("div.buttons.top", null, again, buttonRow(whyNot(job.user, job.team), own));
}

/** Builds an action's buttons. `onResumed` follows a change to the whole job, and `onChanged` one to this action. */
export function actionButtons(data, onResumed, onChanged) {
  const { job, action } = data;
  const [ended, { state }] = [isOver(job.state), action];
  const hasFailed = state === "failed" || state === "canceled";
  return job.started && buttonRow(whyNot(job.user, job.team), [
    (ended ? hasFailed : state !== "pending") && button("Retry…", () => retryDialog(data, onChanged)),
    !ended && !isOver(state) && button("Stop…", () => stopDialog(data, onChanged)),
    state !== "complete" && button("Mark complete…", () => markCompleteDialog(data, onChanged)),
    ended && (hasFailed || action.postponed) && button("Skip…", () => skipDialog(data, onResumed)),
    ended && button("Rerun only this…", () => onlyDialog(data, onChanged)),
    ended && button("Rerun from here…", () => resumeDialog(data, [action.name], action.name, onResumed)),
    ended && !isFinished(job) && resumeButton("Resume the job", `/jobs/${job.id}`, onResumed),
  ]);
}

export function question(job, { action, item, text }, onDone) {
  const cannot = job.answering[action];
  const typed = () => document.getElementById(`comment-${encodeURIComponent(action)}`)?.value ?? "";
  const answer = (verb, comment) => post(`/jobs/${job.id}/${verb}`, { action, comment }).then(() => void onDone());
  const rejectButton = button("Reject", () => ask({
    title: `Reject ${action}?`,
    text: "The action fails, and what depends on it is canceled.",
    fields: field("Comment", { name: "comment", value: typed(), maxlength: MAX_COMMENT }),
    verb: "Reject",
    danger: true,
    onConfirm: (form) => answer("reject", form.elements.comment.value),
  }));
  const approveButton = button("Approve", atOnce(`Approve ${action}`, () => answer("approve", typed())), "primary");
  const mayOnlyReject = cannot.approve && !cannot.reject;
  return h("section.callout.waiting", { key: `question ${action}` },
    h("div.line", null,
      h("h2", null, icon("waiting"), h("span", null, `${action}${item ? ` (${item})` : ""} asks: `, h("span.said", null, text))),
      mayOnlyReject ? buttonRow("", [rejectButton]) : buttonRow(cannot.reject, [rejectButton, approveButton])),
    mayOnlyReject && h("p.dim", { key: "why" }, `Someone else must approve: ${cannot.approve}.`),
    !cannot.approve && h("input", { key: "comment", id: `comment-${encodeURIComponent(action)}`, "aria-label": `Comment on ${action}`, placeholder: "Comment (optional)", autocomplete: "off", maxlength: MAX_COMMENT }),
    !job.leader && h("p.dim", null, "An answer is kept, and takes effect once the job has a leader again."));
}

function resumeButton(label, path, onDone) {
  return button(label, atOnce("Resume", () => post(`${path}/resume`).then(onDone)), "primary");
}

function cancelDialog(job, onDone) {
  ask({
    title: `Cancel ${job.id}?`,
    text: job.canceling
      ? "It is being canceled already. The actions under finally run to their end, unless you stop them too."
      : "Its running actions are stopped. What is complete is kept, and it can be resumed.",
    fields: tick("Stop the actions under finally too", "force"),
    verb: "Cancel the job",
    danger: true,
    onConfirm: (form) => post(`/jobs/${job.id}/cancel`, { force: form.elements.force.checked }).then(() => void onDone()),
  });
}
