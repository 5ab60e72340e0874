// A table of actions, with bars for the time that each waited, started and ran.

import { h } from "./dom.js";
import { duration, jobLink, now } from "./format.js";
import { badge, table } from "./parts.js";

const KINDS = ["waiting", "starting", "running"];

export const length = (spans) => spans.reduce((sum, [, start, end]) => sum + (end ?? now()) - start, 0);

export function timeline(job, rows, critical) {
  const spans = rows.flatMap((row) => row.spans);
  const first = spans.reduce((least, [, start]) => Math.min(least, start), Infinity);
  const total = spans.reduce((most, [, , end]) => Math.max(most, (end ?? now()) - first), 0.001);
  const percent = (amount) => `${((100 * amount) / total).toFixed(2)}%`;
  const bars = ({ spans, state }) => {
    const parts = KINDS.map((kind) => [kind, length(spans.filter((span) => span[0] === kind))]);
    const told = parts.filter(([, amount]) => amount).map(([kind, amount]) => `${kind} ${duration(amount)}`).join(", ");
    return h("div.bars", { class: state, role: told && "img", "aria-label": told, title: told }, spans.map(([kind, start, end]) =>
      h("span", { class: `is-${kind}`, style: `left:${percent(start - first)};width:${percent((end ?? now()) - start)}` })));
  };
  const name = (row) => {
    const remark = [row.item, row.attempts > 1 && `${row.attempts} attempts`, row.message].filter(Boolean).join(" · ");
    return [
      h("span.clip", null, h("a.name", { href: jobLink(job.id, { action: row.name }) }, row.name), critical.has(row.name) && criticalMark()),
      remark && h("small.clip", { title: remark }, remark),
    ];
  };
  const axis = spans.length > 0 && h("span.axis", null, h("span", null, "0"), h("span", null, duration(total / 2)), h("span", null, duration(total)));
  return [
    table(rows, (row) => row.name, [
      ["State", (row) => badge(row.state), "tight"],
      ["Action", name, "wide"],
      [axis, bars, "chart"],
      ["Time", (row) => row.spans.length > 0 && duration(length(row.spans)), "number"],
    ]),
    h("p.legend", { key: "legend" },
      KINDS.map((kind) => h("span", null, h("span.bars", null, h("span", { class: `is-${kind}` })), kind)),
      critical.size > 0 && h("span", null, criticalMark(), "on the critical path")),
  ];
}

function criticalMark() {
  return h("span.critical", { role: "img", "aria-label": "critical path", title: "On the critical path" }, "◆");
}
