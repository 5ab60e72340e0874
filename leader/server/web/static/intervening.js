// Opens the dialogs that retry, stop or mark one action. Each shows what will happen before it can be confirmed.

import { post } from "./api.js";
import { isOver } from "./format.js";
import { ask, field } from "./forms.js";

const RESUMES = "The job is resumed for this.";
const GOES_ON = "The rest of the job goes on.";

export function retryDialog(data, onDone) {
  open(data, "retry", onDone, { title: `Retry ${data.action.name}?`, text: "It runs again with the same code.", verb: "Retry it" });
}

export function stopDialog(data, onDone) {
  open(data, "stop", onDone, { title: `Stop ${data.action.name}?`, text: "It fails, and gets no further attempt.", verb: "Stop it", danger: true });
}

export function markCompleteDialog(data, onDone) {
  const { name, kind } = data.action;
  // A fan-out's outputs are those of its instances.
  const fields = kind !== "fan-out" && field("Outputs", { name: "outputs", multiline: true, rows: 3, class: "json" }, "Write KEY=VALUE on a line for each output that later actions read.");
  const more = (form) => ({ outputs: pairsIn(form.elements.outputs?.value ?? "") });
  open(data, "mark-complete", onDone, { title: `Mark ${name} as complete?`, text: "What comes after it runs as if it had succeeded.", verb: "Mark it", fields }, more);
}

function open({ job, action }, route, onDone, dialog, more = () => ({})) {
  const send = async (form, extra) => post(`/jobs/${job.id}/${route}`, { action: action.name, ...more(form), ...extra });
  ask({
    ...dialog,
    text: `${dialog.text} ${isOver(job.state) ? RESUMES : GOES_ON}`,
    preview: (form) => send(form, { dry_run: true }),
    async onConfirm(form) {
      const { pending } = await send(form);
      onDone();
      return pending ? "The request is stored, and takes effect once a leader reads it." : null;
    },
  });
}

function pairsIn(text) {
  const pair = (line) => {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`The output “${line.slice(0, 80)}” has no value: write KEY=VALUE.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  };
  return Object.fromEntries(text.split("\n").filter((line) => line.trim()).map(pair));
}
