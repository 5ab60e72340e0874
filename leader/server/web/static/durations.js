// Charts how long a pipeline's runs took, against the times of their slots.

import { h } from "./dom.js";
import { clock, duration, jobLink, plural, seconds, shownState } from "./format.js";
import { section } from "./parts.js";
import { describeRun, stepAlong, toneOf } from "./runs.js";

const ROUND = [0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const MAX_LINES = 4;

export function durations({ charted, pipeline: { usual_seconds: usual } }) {
  if (charted.length < 2) return null;
  const runs = charted.toReversed();
  const longest = Math.max(...runs.map((run) => run.seconds), usual ?? 0, 0.1);
  const step = ROUND.find((each) => longest / each <= MAX_LINES) ?? Math.ceil(longest / MAX_LINES / 86400) * 86400;
  const lines = Array.from({ length: Math.ceil(longest / step) + 1 }, (_, index) => index * step);
  const [first, last] = [seconds(runs[0].slot), seconds(runs.at(-1).slot)];
  const x = (run) => (last > first ? (100 * (seconds(run.slot) - first)) / (last - first) : 50).toFixed(2);
  const y = (amount) => (100 - (100 * amount) / lines.at(-1)).toFixed(2);
  const complete = runs.filter((run) => run.state === "complete");
  const dot = (run) => h("a.dot", {
    key: run.id, href: jobLink(run.id), class: toneOf(shownState(run)), style: `left:${x(run)}%;top:${y(run.seconds)}%`,
    title: describeRun(run), "aria-label": describeRun(run), tabindex: run === runs.at(-1) ? 0 : -1,
  });
  return section("Durations", h("small", null, plural(runs.length, "run"), usual !== null && [" · ", h("span.usual-key"), ` usually ${duration(usual)}`]),
    h("div.durations", { key: "chart" },
      h("div.plot", { role: "group", "aria-label": "Durations", onkeydown: stepAlong },
        lines.map((amount) => h("span.rule", { key: amount, style: `top:${y(amount)}%` }, h("small", null, amount ? duration(amount).replace(/\.0+s/, "s") : "0"))),
        usual !== null && h("span.rule.usual", { key: "usual", style: `top:${y(usual)}%` }),
        h("svg", { key: "line", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
          h("path", { d: complete.map((run, index) => `${index ? "L" : "M"}${x(run)} ${y(run.seconds)}`).join("") })),
        runs.map(dot)),
      h("div.line", null, [first, (first + last) / 2, last].map((time) => h("small", null, clock(time * 1000))))));
}
