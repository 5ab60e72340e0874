// Draws a pipeline's runs against its steps. Its cells are one stop for Tab, and the arrow keys move among them.

import { address } from "./api.js";
import { h } from "./dom.js";
import { clock, count, duration, jobLink, now, plural, seconds } from "./format.js";
import { icon, query, section, tally } from "./parts.js";
import { describeRun, pipelineLink, runState, toneOf } from "./runs.js";

const LEGEND = ["complete", "failed", "running", "waiting", "queued", "canceled", "skipped", "pending"];
const SIGNS = { failed: "×", running: "•", waiting: "‖", canceled: "/", skipped: "–" };
const SHAPES = { "fan-out": "for each", loop: "loop" };
const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const HINT = "Point at a cell for its details. The arrow keys move between cells, and Enter opens one.";
const LABEL_EVERY = 5;

export class Grid {
  #redraw;
  #isScrolled = false;
  // This is a real element, so that pointing at a cell redraws nothing else.
  #told = document.createElement("span");

  constructor(redraw) {
    this.#redraw = redraw;
    this.#told.textContent = HINT;
  }

  show({ pipeline, runs: newestFirst, older, grid }) {
    const runs = newestFirst.toReversed();
    const open = new Set(query.get("open").split("\n").filter(Boolean));
    const groups = grid.rows.filter((row) => row.has_members).map((row) => row.name);
    const shown = new Set();
    const rows = grid.rows.map((row, index) => ({ ...row, index })).filter((row) => {
      const isShown = row.group === null || (shown.has(row.group) && open.has(row.group));
      return isShown && shown.add(row.name);
    });
    const setOpen = (names) => {
      query.set({ open: names.join("\n") });
      this.#redraw();
    };
    const toggle = (name) => setOpen(open.has(name) ? [...open].filter((each) => each !== name) : [...open, name]);
    const isAllOpen = groups.every((name) => open.has(name));
    const pageLink = (label, cursor) => h("a.button", { key: label, href: address(pipelineLink(pipeline.name), { cursor, open: query.get("open") }) }, label);
    const tell = ({ target }) => (this.#told.textContent = target.closest("a[aria-label]")?.ariaLabel ?? this.#told.textContent);
    this.#scrollToNewest();
    return section("Runs",
      h("div.buttons", null,
        groups.length > 0 && h("button.quiet", { key: "fold", type: "button", onclick: () => setOpen(isAllOpen ? [] : groups) }, isAllOpen ? "Fold all" : "Unfold all"),
        older && pageLink("Older", older),
        query.get("cursor") && pageLink("Newest", "")),
      h("div.scroller.grid-scroller", { key: "grid", onkeydown: move, onkeyup: tell, onmouseover: tell },
        h("table.grid", { "aria-label": "Runs against steps" },
          h("thead", null, head(runs, pipeline)),
          h("tbody", null, rows.map((row) => h("tr", { key: row.name },
            h("th", { scope: "row" }, label(row, open.has(row.name), toggle)),
            runs.map((run) => h("td", { key: run.id }, cell(run, row, grid))),
            h("td.rest", { key: "rest" })))))),
      grid.left_out > 0 && h("p.card-foot.dim", { key: "left out" }, `This leaves out ${plural(grid.left_out, "step")}, but prefers those that fail or run. A job's page has them all.`),
      h("div.grid-foot", { key: "foot" },
        h("p.clip.told", { "aria-hidden": "true" }, this.#told),
        h("div.keys", null, LEGEND.map((state) => h("span", null, h("span.square", { class: state, "aria-hidden": "true" }, SIGNS[state]), state)))));
  }

  #scrollToNewest() {
    if (this.#isScrolled) return;
    this.#isScrolled = true;
    queueMicrotask(() => document.querySelector(".grid-scroller")?.scrollTo({ left: 1e6 }));
  }
}

function head(runs, { attention, usual_seconds: usual }) {
  const took = (run) => run.seconds ?? (run.state === "running" && run.began ? now() - seconds(run.began) : 0);
  const longest = Math.max(...runs.map(took), usual ?? 0, 0.001);
  const bar = (run, index) => {
    const state = runState(run, attention);
    const told = describeRun(run, state) + (run.removed ? ". The job has been removed." : "");
    const fromEnd = runs.length - 1 - index;
    return h("th", { key: run.id, scope: "col" },
      fromEnd % LABEL_EVERY === 0 && (index >= LABEL_EVERY - 1 || fromEnd === 0) && h("small.slot", { class: index < LABEL_EVERY - 1 && "rightward", "aria-hidden": "true" }, clock(run.slot)),
      h("a.run", { href: !run.removed && jobLink(run.id), role: run.removed && "img", class: toneOf(state), "aria-label": told, title: told, tabindex: fromEnd === 0 ? 0 : -1 },
        h("span.room", null, h("span.bar", { style: `height:${(100 * took(run) / longest).toFixed(1)}%` })),
        icon(state)));
  };
  return h("tr", null,
    h("td.scale", null, longest > 0.001 && h("span.room", null, h("small", null, duration(longest)), h("small", null, "0"))),
    runs.map(bar), h("td.rest", { key: "rest" }));
}

function label(row, isOpen, toggle) {
  const content = [h("span.clip", { title: row.name }, row.label), SHAPES[row.shape] && h("small", null, SHAPES[row.shape])];
  const style = `padding-left:${Math.min(row.depth, 6) * 14}px`;
  if (!row.has_members) return h("span.step", { style }, content);
  return h("button.step", { type: "button", style, "aria-expanded": String(isOpen), onclick: () => toggle(row.name) }, content);
}

function cell(run, row, { cells, unread }) {
  if (unread.includes(run.id)) return h("span.square.unread", { title: "Reading…" });
  const found = cells[run.id]?.[row.index];
  if (!found) return null;
  const { state, counts, mark, attempts, message } = found;
  const details = [counts ? tally(counts) : state, mark, found.seconds !== undefined && duration(found.seconds), attempts && `${count(attempts)} attempts`, message];
  const told = `${row.name}, ${clock(run.slot)}: ${details.filter(Boolean).join(" · ")}`;
  const kind = [mark === "postponed" ? "pending" : state, (attempts || mark) && "noted", counts && "many"].filter(Boolean).join(" ");
  return h("a.square", { href: jobLink(run.id, { action: found.action }), class: kind, "aria-label": told, title: told, tabindex: -1 }, SIGNS[state]);
}

/** Moves the focus to the next cell in a direction that has something to focus. */
function move(event) {
  const [from, step] = [event.target.closest("td, th"), MOVES[event.key]];
  if (!from || !step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const { rows } = from.closest("table");
  let [row, column] = [from.parentNode.rowIndex, from.cellIndex];
  for (;;) {
    [row, column] = [row + step[0], column + step[1]];
    const next = rows[row]?.cells[column];
    const target = next?.querySelector("a, button");
    if (target || !next) return target?.focus();
  }
}
