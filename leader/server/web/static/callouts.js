// Shows what needs attention in a job or a group: failures with the lines that matter, and questions.

import { get } from "./api.js";
import { h } from "./dom.js";
import { count, isOver, jobLink, plural } from "./format.js";
import { copyable, icon } from "./parts.js";
import { question } from "./steering.js";

// Finding the failures means reading logs, so a job that keeps failing is asked only this often.
const REST_MS = 2000;
const MAX_TRIES = 10;
const MAX_NAMED = 8;
const GAP = "…";
const NONE = { failures: [], more: 0 };

export class Callouts {
  #found = NONE;
  #asked = { key: "", time: -Infinity, tries: 0 };

  async load(id, data) {
    const key = data?.failure_key ?? "";
    const { key: before, time, tries } = this.#asked;
    if (!key) return void ([this.#found, this.#asked.key] = [NONE, ""]);
    if (key === before && !(this.#found.logs_pending && tries < MAX_TRIES)) return;
    if (before && key !== before && !isOver(data.job.state) && performance.now() - time < REST_MS) return;
    this.#found = await get(`/jobs/${id}/failures`, { action: data.action?.name });
    this.#asked = { key, time: performance.now(), tries: key === before ? tries + 1 : 0 };
  }

  /** Describes the callouts. A node's own failure is left out, since the head of its page has that. */
  show(data, onAnswer) {
    const { job } = data;
    const { more, resume } = this.#found;
    const failures = this.#found.failures.filter((each) => each.action !== data.action?.name);
    const questions = data.question_count - data.questions.length;
    const last = failures.findLast((each) => !each.allowed && !each.retrying);
    return [
      failures.map((each) => failure(job, each, each === last && resume)),
      more > 0 && h("p.dim", { key: "more" }, `And ${count(more)} more: see below.`),
      data.questions.map((each) => question(job, each, onAnswer)),
      questions > 0 && h("p.dim", { key: "more questions" }, `And ${plural(questions, "more question")}.`),
      data.answers.map((each) => answer(job, each)),
    ];
  }

  /** Describes why an attempt failed, if the end of its log doesn't show that. */
  showCause(attempt) {
    const found = this.#found.failures.find((each) => each.attempt === attempt?.number);
    return found?.lines.includes(GAP) && h("section.callout.failed", { key: "cause" }, h("h2", null, "The lines that matter"), excerpt(found.lines));
  }
}

const excerpt = (lines) => h("div.tail", null, h("pre", null, lines.join("\n")));

/** Shows an answer that is stored, but that no leader has acted on. */
function answer(job, { action, item, message }) {
  return h("section.callout.waiting", { key: `answer ${action}`, role: "status" },
    h("h2", null, icon("waiting"), h("span", null, h("a", { href: jobLink(job.id, { action }) }, action), item && ` (${item})`, " was ", h("span.said", null, `${message}.`))));
}

function failure(job, found, resume) {
  const { action, item, attempt, message, retrying, allowed, lines, shell } = found;
  const verb = retrying ? "will run again" : allowed ? "failed, which is allowed" : "failed";
  const link = jobLink(job.id, { action, attempt });
  const grave = !retrying && !allowed;
  return h("section.callout", { key: `failure ${action}`, class: grave ? "failed" : "waiting" },
    h("div.line", null,
      h("h2", null, icon(retrying ? "queued" : "failed"), h("span", null, h("a", { href: link }, action), item && ` (${item})`, ` ${verb}: `, h("span.said", null, message))),
      attempt && h("a.tight", { href: link }, "Whole log")),
    !allowed && lines.length > 0 && excerpt(lines),
    others(job, found),
    !allowed && shell && copyable("To debug", shell),
    resume && copyable("With a fix", resume));
}

function others(job, { count: size, alike, unread }) {
  const named = alike.slice(0, MAX_NAMED);
  const rest = size - 1 - named.length;
  // The items of a matrix have commas of their own.
  const separator = named.some(({ item }) => item.includes(",")) ? "; " : ", ";
  const link = ({ action, item }) => [separator, h("a", { href: jobLink(job.id, { action }), title: action }, item.slice(0, 40) || action)];
  return (size > 1 || unread > 0) && h("p.said.alike", null,
    size > 1 && [h("b", null, `${count(size)} failed alike:`), " this one", named.map(link), rest > 0 && ` and ${count(rest)} more`, ". "],
    unread > 0 && `${count(unread)} more failed with the same cause, and their logs were not read.`);
}
