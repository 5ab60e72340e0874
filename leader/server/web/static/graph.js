// Draws a job's graph. Only what is in view is in the document, so its size hardly matters.

import { element, h, render } from "./dom.js";
import { count, isOver, plural } from "./format.js";
import { NODE, layout } from "./layout.js";
import { icon, progress } from "./parts.js";
import { timeOf } from "./timeline.js";

const MARGIN = 20;
const AROUND = 400;
const MAX_EDGES = 300;
const LEAST_SCALE = 0.72;

export class Graph {
  #box = element("div.graph", { tabindex: 0, role: "group", "aria-label": "The graph of actions", onscroll: () => this.#draw() });
  #steps;
  #linkOf;
  #shape;
  #placed;
  #centred = false;

  constructor(signal) {
    const watch = new ResizeObserver(() => requestAnimationFrame(() => this.#draw()));
    watch.observe(this.#box);
    signal.addEventListener("abort", () => watch.disconnect());
  }

  /** `linkOf(step)` gives the address that a step opens, if it has one. */
  show(steps, linkOf) {
    const shape = steps === this.#steps ? this.#shape : JSON.stringify(steps.map((step) => [step.needs, step.kind]));
    if (shape !== this.#shape) this.#placed = layout(steps);
    [this.#steps, this.#shape, this.#linkOf] = [steps, shape, linkOf];
    queueMicrotask(() => this.#draw());
    return this.#box;
  }

  #draw() {
    const box = this.#box;
    if (!box.isConnected) return;
    const { nodes, edges, width, height } = this.#placed;
    const fitting = (box.offsetWidth - 2 * MARGIN) / width;
    const scale = fitting < LEAST_SCALE ? 1 : Math.min(fitting, 1);
    const [left, top] = [box.scrollLeft / scale - AROUND, box.scrollTop / scale - AROUND];
    const [right, bottom] = [left + box.offsetWidth / scale + 2 * AROUND, top + innerHeight / scale + 2 * AROUND];
    const inView = ({ x, y }) => x + NODE.width > left && x < right && y > top && y < bottom;
    const seen = [];
    for (const edge of edges) if (seen.length < MAX_EDGES && edge.through.every(inView)) seen.push(edge);
    for (const edge of edges) if (seen.length < MAX_EDGES && edge.through.some(inView) && !edge.through.every(inView)) seen.push(edge);
    render(box, h("div.extent", { style: `width:${width * scale}px;height:${height * scale}px` },
      h("div.plane", { style: `transform:scale(${scale})` },
        h("svg", { width: 1, height: 1, "aria-hidden": "true" }, seen.map(line)),
        nodes.filter(inView).map((node) => this.#node(node)))));
    if (!this.#centred) this.#centre(scale);
  }

  #centre(scale) {
    const steps = this.#steps;
    const first = (state) => this.#placed.nodes.find(({ index }) => steps[index].state === state);
    const { x, y } = first("failed") ?? first("waiting") ?? first("running") ?? this.#placed.nodes[0];
    const box = this.#box;
    box.scrollTo((x + NODE.width / 2) * scale + MARGIN - box.clientWidth / 2, (y + NODE.height / 2) * scale + MARGIN - box.clientHeight / 2);
    this.#centred = true;
  }

  #node({ index, x, y }) {
    const step = this.#steps[index];
    const { name, label, shape, state, counts, message } = step;
    return h("a.node", {
      key: label,
      href: this.#linkOf(step),
      class: `${state} ${counts || shape !== "action" ? "folded" : ""}`,
      title: [name ?? label, message].filter(Boolean).join("\n"),
      style: `left:${x}px;top:${y}px;width:${NODE.width}px;height:${NODE.height}px`,
    }, icon(state), h("span.clip", null, h("b.clip", null, label), h("small.clip", null, detailOf(step))), counts && progress(counts));
  }
}

function detailOf({ name, shape, state, counts, spans, kind, mark }) {
  if (mark === "postponed") return mark;
  if (mark) return `${state} · ${mark}`;
  if (!counts) return [state, (kind === "error" ? "on error" : kind) ?? (shape === "action" ? timeOf({ spans }) : shape)].filter(Boolean).join(" · ");
  const sum = (states) => states.reduce((total, each) => total + counts[each], 0);
  // A step with no name counts the items that it runs in, and not its own children.
  if (name && shape === "loop") return `${state} · ${plural(sum(Object.keys(counts)), "round")}`;
  if (name && shape === "group") return `${state} · ${plural(sum(Object.keys(counts)), "step")}`;
  const notable = ["failed", "running"].find((each) => counts[each]);
  return `${count(sum(Object.keys(counts).filter(isOver)))}/${count(sum(Object.keys(counts)))}${notable ? `, ${count(counts[notable])} ${notable}` : ` ${state}`}`;
}

function line({ through, dashed }) {
  const middle = (node) => node.y + node.height / 2;
  let path = `M${through[0].x + NODE.width} ${middle(through[0])}`;
  for (let at = 1; at < through.length; at++) {
    const [from, to] = [through[at - 1], through[at]];
    path += `H${to.x - NODE.across}C${to.x - NODE.across / 2} ${middle(from)} ${to.x - NODE.across / 2} ${middle(to)} ${to.x} ${middle(to)}`;
  }
  return h("path", { d: path, class: dashed && "dashed" });
}
