// Shows one job: what needs attention, its graph, its timeline, and its source.

import { address, get } from "./api.js";
import { Callouts } from "./callouts.js";
import { h } from "./dom.js";
import { count, isOver, jobLink, moment, setServerTime, shownState, source, took } from "./format.js";
import { Members } from "./members.js";
import { badge, code, facts, live, section, tally, when } from "./parts.js";
import { jobOrigin, pipelineLink, startedBy } from "./runs.js";
import { jobButtons } from "./steering.js";

export function jobPage(page, id) {
  page.setTitle(id);
  const members = new Members(page.signal, () => view.draw());
  const callouts = new Callouts();
  const view = live(page, load, draw);

  async function load(known) {
    const fresh = await get(`/pages/jobs/${id}`, { version: known?.version });
    if (fresh) setServerTime(fresh.now);
    await callouts.load(id, fresh ?? known);
    return fresh;
  }

  function draw(data) {
    const { job } = data;
    page.setTitle(`${job.id}: ${shownState(job)}`);
    return [
      h("div.page-head", { key: "head" },
        h("div", null,
          h("p.crumbs", null, jobOrigin(job), !job.pipeline && [" / ", h("a", { href: address("/jobs", { name: job.name }) }, job.name)]),
          h("div.title", null, h("h1", null, job.id), h("span", { role: "status" }, badge(shownState(job)))),
          h("p.dim", null, job.started ? ["Started ", when(job.started), ` · ${took(job)} · ${tally(data.counts)}`] : ["Created ", when(job.created)]),
          job.trigger && h("p.dim.started-by", null, job.started ? "Started by " : "Queued by ", startedBy(job))),
        jobButtons(data, view.reload)),
      remark(job),
      marks(data),
      callouts.show(data, view.reload),
      data.advice && advice(data.advice),
      values("Outputs", job.outputs),
      members.show(data),
      h("div.columns", { key: "about" }, about(job), values("Parameters", data.masked_params)),
    ];
  }
}

function advice(text) {
  const parts = text.split("`").map((part, index) => (index % 2 ? code(part) : part));
  return h("section.callout", { key: "advice" }, h("p.said", null, parts));
}

function values(title, byName) {
  const pairs = Object.entries(byName).map(([name, value]) => [name, code(value || " ")]);
  return pairs.length > 0 && section(title, null, facts(pairs));
}

function remark(job) {
  const leaderless = !isOver(job.state) && !job.leader && !(job.submitted && job.state === "queued");
  const lines = [
    job.message,
    job.skipped && "Nothing of it ran. Resume it to run it after all.",
    job.canceling && (job.forcing ? "It is being canceled, and the actions under finally are stopped too." : "It is being canceled."),
    leaderless && (job.canceling ? "It has no leader. The next one finishes the cancel." : "It has no leader. Its running actions go on, and no more start until it is resumed."),
  ];
  const kind = job.state === "failed" ? "failed" : "waiting";
  return lines.some(Boolean) && h("section.callout", { key: "remark", class: kind }, h("pre.said", null, lines.filter(Boolean).join("\n")));
}

/** Names the actions that are left for later, and those whose results are stale. */
function marks({ job, postponed, stale }) {
  const link = (name, index) => [index > 0 && ", ", h("a", { href: jobLink(job.id, { action: name }) }, name)];
  const named = ({ first, size }) => [first.map(link), size > first.length && ` and ${count(size - first.length)} more`];
  const lines = [
    job.until.length > 0 && !isOver(job.state) && `It runs until ${job.until.join(", ")}.`,
    postponed.size > 0 && ["Left for a later resume: ", named(postponed), "."],
    stale.size > 0 && ["Kept, although their results may be out of date: ", named(stale), "."],
  ].filter(Boolean);
  return lines.length > 0 && h("section.callout.waiting", { key: "marks" }, lines.map((line) => h("p.said", null, line)));
}

function about(job) {
  return section("Source", null, facts([
    ["Repository", h("span", { title: job.repo }, source(job))],
    ["Branch", job.branch],
    ["Commit", job.commit ? code(job.commit) : job.snapshot && "A folder's files as they were"],
    ["Environment", job.env],
    ["Owner", job.user],
    ["Team", job.team && h("a", { href: address("/jobs", { team: job.team }) }, job.team)],
    ["Pipeline", job.pipeline && h("a", { href: pipelineLink(job.pipeline) }, job.pipeline)],
    ["Slot", job.pipeline && moment(job.slot)],
    ["Schedule", job.schedule && !job.pipeline && [h("a", { href: address("/jobs", { schedule: job.schedule }) }, job.schedule), `, for ${moment(job.slot)}`]],
    ["Cluster", [job.cluster, job.namespace].filter(Boolean).join(" / ")],
    ["Leader", job.leader && `process ${job.leader.pid} on ${job.leader.host}`],
    ["Created", moment(job.created)],
    ["Ended", job.ended && moment(job.ended)],
  ]));
}
