// Shows a page of a fan-out's items or of a loop's rounds. If they are groups, it sets them against their steps.

import { h } from "./dom.js";
import { count, isOver, jobLink, plural } from "./format.js";
import { TYPING_MS } from "./forms.js";
import { Graph } from "./graph.js";
import { button, choice, empty, icon, query, section, stateChoice, table } from "./parts.js";
import { remarkOn, timeOf, timeline } from "./timeline.js";

const A_PAGE = 100;
const FEW = 12;

export class Items {
  #graph;
  #change;
  #typing;

  /** `change` sets a part of the page's address, and loads the page again. */
  constructor(signal, change) {
    this.#graph = new Graph(signal);
    this.#change = change;
    signal.addEventListener("abort", () => clearTimeout(this.#typing));
  }

  show(data) {
    const { job, action, steps } = data;
    const noun = action.kind === "loop" ? "round" : "item";
    const graph = steps.length > 0 && this.#graph.show(steps, ({ label }) => jobLink(job.id, { action: action.name, step: label }));
    return [graph && section("Graph", h("span.dim", null, `${plural(steps.length, "step")} for each ${noun}`), graph), this.#list(data, noun)];
  }

  #list(data, noun) {
    const { job, action, steps, columns, instances: rows, counts, matching, offset } = data;
    const title = noun === "round" ? "Rounds" : steps.length ? "Items" : "Instances";
    const size = action.instances ?? action.rounds;
    if (!size) {
      return section(title, null, isOver(action.state) ? empty("Nothing ran", action.message) : empty("It hasn't started", `Its ${noun}s will show here.`));
    }
    const filter = (changes) => this.#change({ ...changes, offset: "" });
    const [search, state] = [query.get("search"), query.get("state")];
    const step = steps.find(({ label }) => label === query.get("step"))?.label;
    const isTable = steps.length > 0 && query.get("view") !== "timeline";
    const tools = h("div.tools", null,
      noun === "item" && (size > FEW || search) && h("input", { key: "search", type: "search", "aria-label": "Search items", placeholder: "Search items", value: search, oninput: (event) => this.#search(event.target.value) }),
      step && h("button.chip", { key: "step", type: "button", title: `Filter by the state of the whole ${noun} again`, onclick: () => filter({ step: "" }) }, `State of ${step} ×`),
      stateChoice(counts, state, (chosen) => filter({ state: chosen })),
      steps.length > 0 && h("div.views", { key: "views" }, choice("View", [["", "Steps"], ["timeline", "Timeline"]], isTable ? "" : "timeline", (view) => this.#change({ view }))));
    const shown = () => (isTable ? stepTable(data, noun, step, filter) : timeline(job, rows, new Set()));
    return section(title, tools,
      rows.length ? shown() : empty(`No ${steps.length || noun === "round" ? noun : "instance"} matches`, search ? "Search for less, or choose all states." : "Choose all states."),
      isTable && columns.length < steps.length && h("p.legend", { key: "columns" }, `It shows ${columns.length} of ${count(steps.length)} steps. Choose another in the graph.`),
      matching > A_PAGE && this.#pager(offset, rows.length, matching));
  }

  /** Asks the server once typing has paused, because a large fan-out takes it a while. */
  #search(text) {
    query.set({ search: text, offset: "" });
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => this.#change({}), TYPING_MS);
  }

  #pager(offset, shown, matching) {
    const last = Math.floor((matching - 1) / A_PAGE) * A_PAGE;
    const goTo = (label, to) => button(label, () => this.#change({ offset: to }));
    return h("div.pager", { key: "pager" },
      h("span.dim", null, `${count(offset + 1)} to ${count(offset + shown)} of ${count(matching)}`),
      offset > 0 && goTo("Earlier", Math.max(offset - A_PAGE, 0)),
      offset + shown < matching && goTo("Later", offset + A_PAGE),
      offset + A_PAGE < last && goTo("Last", last));
  }
}

function stepTable({ job, columns, instances: rows }, noun, chosen, filter) {
  const name = (row) => {
    const remark = !row.mark && (row.state === "running" || row.state === "complete") ? remarkOn({ outputs: row.outputs }) : row.message;
    return h("div.item", null, icon(row.state, row.state),
      h("span.clip", null,
        h("a.name.clip", { href: jobLink(job.id, { action: row.name }), title: row.item }, row.item || row.label),
        h("small.clip", { title: remark }, [row.item && row.label, remark].filter(Boolean).join(" · "))));
  };
  const heading = (step) => h("button.link.clip", { type: "button", title: `Filter by the state of ${step}`, "aria-pressed": String(step === chosen), onclick: () => filter({ step: step === chosen ? "" : step }) }, step);
  return h("div.steps", { key: "steps" }, table(rows, (row) => row.name, [
    [noun === "round" ? "Round" : "Item", name],
    ...columns.map((step, at) => [heading(step), (row) => cell(job, row.cells[at])]),
  ]));
}

function cell(job, { name, state, message, shape, counts, spans, cached, mark }) {
  const sum = (wanted) => Object.entries(counts).reduce((total, [each, number]) => total + (wanted(each) ? number : 0), 0);
  const usual = shape === "fan-out" && counts ? `${count(sum(isOver))}/${count(sum(() => true))}` : cached ? "cached" : timeOf({ spans });
  if (!name) return h("span.cell", { title: state }, icon(state, state));
  const told = `${name}: ${state}`;
  return h("a.cell", { href: jobLink(job.id, { action: name }), class: state, "aria-label": told, title: [told, message].filter(Boolean).join("\n") }, icon(state), h("small", null, mark ?? usual));
}
