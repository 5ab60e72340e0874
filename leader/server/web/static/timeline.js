// Shows a table of actions, with bars for the time that each waited, started and ran.

import { axisOf } from "./axis.js";
import { h } from "./dom.js";
import { duration, jobLink, now } from "./format.js";
import { badge, table } from "./parts.js";

const KINDS = ["waiting", "starting", "running"];

const isRun = ([kind]) => kind === "running";
const length = (spans) => spans.reduce((sum, [, start, end]) => sum + (end ?? now()) - start, 0);

/** Measures an action's latest run, or its wait if it is waiting now or never ran. */
export function timeOf({ spans }) {
  const last = spans.at(-1);
  return last && duration(length([last[2] === null ? last : (spans.findLast(isRun) ?? last)]));
}

export function remarkOn({ item, attempts, message, outputs = {} }) {
  const results = Object.entries(outputs).map(([name, value]) => `${name}=${value}`).join(", ");
  return [item, attempts > 1 && `${attempts} attempts`, message, results].filter(Boolean).join(" · ");
}

export function timeline(job, rows, critical) {
  const present = now();
  const spans = rows.flatMap((row) => row.spans).map(([kind, start, end]) => [kind, start, end ?? present]);
  const { total, lulls, place } = axisOf(spans);
  const percent = (share) => `${(100 * share).toFixed(2)}%`;
  const bar = (kind, start, end) => h("span", { class: `is-${kind}`, style: `left:${percent(place(start))};width:${percent(place(end) - place(start))}` });
  const bars = ({ spans, state }) => {
    const parts = KINDS.map((kind) => [kind, length(spans.filter((span) => span[0] === kind))]);
    const told = parts.filter(([, amount]) => amount).map(([kind, amount]) => `${kind} ${duration(amount)}`).join(", ");
    return h("div.bars", { class: state, role: told && "img", "aria-label": told, title: told },
      lulls.map(([start, end]) => bar("lull", start, end)),
      spans.map(([kind, start, end], index) => bar(isEarlierRun(spans, index) ? "earlier" : kind, start, end ?? present)));
  };
  const name = (row) => {
    const remark = remarkOn(row);
    return [
      h("span.clip", null, h("a.name", { href: jobLink(job.id, { action: row.name }) }, row.label), critical.has(row.name) && criticalMark()),
      remark && h("small.clip", { title: remark }, remark),
    ];
  };
  const key = (kind, meaning) => h("span", null, h("span.bars", null, h("span", { class: `is-${kind}` })), meaning);
  const axis = spans.length > 0 && h("span.axis", null, h("span", null, "0"), h("span", null, !lulls.length && duration(total / 2)), h("span", null, duration(total)));
  return [
    table(rows, (row) => row.name, [
      ["State", (row) => badge(row.mark === "postponed" ? row.mark : row.state), "tight"],
      ["Action", name, "wide"],
      [axis, bars, "chart"],
      ["Time", timeOf, "number"],
    ]),
    h("p.legend", { key: "legend" },
      KINDS.map((kind) => key(kind, kind)),
      rows.some((row) => row.spans.filter(isRun).length > 1) && key("earlier", "an earlier attempt"),
      lulls.length > 0 && key("lull", `${duration(length(lulls.map((lull) => ["", ...lull])))} with nothing running, shortened`),
      critical.size > 0 && h("span", null, criticalMark(), "on the critical path")),
  ];
}

/** Draws a run without the state's colour, because the run's outcome may differ from the action's state. */
function isEarlierRun(spans, index) {
  return isRun(spans[index]) && index < spans.findLastIndex(isRun);
}

function criticalMark() {
  return h("span.critical", { role: "img", "aria-label": "critical path", title: "On the critical path" }, "◆");
}
