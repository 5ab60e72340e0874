// Builds the small pieces that several pages share.

import { keepAsking } from "./api.js";
import { h, render } from "./dom.js";
import { count, moment, relative } from "./format.js";
import { pagePath } from "./prefix.js";

const SCROLL_REST_MS = 300;

// Each state has a shape of its own, within a ring, so that colour is never all that tells it.
const SHAPES = {
  complete: "M5 8.3l2 2 4-4.3",
  failed: "M5.7 5.7l4.6 4.6m0-4.6l-4.6 4.6",
  canceled: "M3.6 12.4l8.8-8.8",
  skipped: "M5.5 8h5",
  running: "M8 1.5a6.5 6.5 0 0 1 6.5 6.5",
  queued: "M8 4.8V8l2 1.4",
  waiting: "M6.5 5.7v4.6m3-4.6v4.6",
  warning: "M8 4.8v3.7m0 2.6v.1",
  pending: "",
};
const LIKE = { active: "complete", idle: "complete", paused: "waiting", busy: "running", starting: "queued", stopping: "waiting", canceling: "waiting", ended: "skipped", partial: "complete", postponed: "pending", stale: "waiting" };
export const STATES = ["failed", "running", "waiting", "queued", "complete", "canceled", "skipped", "pending"];

export function icon(state, label) {
  const kind = LIKE[state] ?? (state in SHAPES ? state : "pending");
  const naming = label ? { role: "img", "aria-label": label } : { "aria-hidden": "true" };
  return h("svg.icon", { class: kind, viewBox: "0 0 16 16", ...naming },
    h("circle", { cx: 8, cy: 8, r: 6.5 }), h("path", { d: SHAPES[kind] }));
}

export const badge = (state) => h("span.badge", { class: LIKE[state] ?? state }, icon(state), state);
export const when = (stamp) => stamp && h("time", { datetime: stamp, title: moment(stamp) }, relative(stamp));
export const button = (label, onclick, kind) => h("button", { key: label, type: "button", class: kind, onclick }, label);
export const empty = (title, ...advice) => h("div.empty", null, h("h2", null, title), h("p", null, advice));
export const code = (text) => h("code", null, text);
export const problem = (message) => message && h("pre.problem", { role: "alert", key: "problem" }, message);

/** Shows a command with a button that copies it. */
export function copyable(label, command) {
  const copy = async ({ currentTarget: pressed }) => {
    getSelection().selectAllChildren(pressed.previousSibling);
    // A page that is served over plain HTTP has no clipboard, and the command is then left selected.
    await navigator.clipboard?.writeText(command);
  };
  return h("div.copyable", { key: label }, h("span.dim", null, label), code(command),
    h("button", { type: "button", "aria-label": `Copy ${command}`, onclick: copy }, navigator.clipboard ? "Copy" : "Select"));
}

/** Shows buttons and links as they are, or disabled and with the reason if there is one. */
export function buttonRow(reason, buttons, kind) {
  const shown = buttons.flat().filter(Boolean);
  const disabled = ({ props, children }) => h("button", { key: props.key, type: "button", class: props.class, disabled: true, title: reason }, children);
  if (!reason || !shown.length) return h("div.buttons", { class: kind }, shown);
  return h("div.refused", null, h("div.buttons", { class: kind }, shown.map(disabled)), h("small", null, reason));
}

export function section(title, extras, ...content) {
  return h("section.card", { key: title }, h("div.card-head", null, h("h2", null, title), extras), content);
}

export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h("dl.facts", null, given.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))));
}

/** Builds a table. A column is `[title, cell, class]`, and those of class `minor` are left out on a phone. */
export function table(rows, keyOf, columns) {
  const head = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const line = (row) => h("tr", { key: keyOf(row) }, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))));
  return h("div.scroller", { key: "table" }, h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, rows.map(line))));
}

export function progress(counts) {
  const order = ["complete", "skipped", "failed", "canceled", "running", "waiting", "queued", "pending"];
  return h("span.progress", { "aria-hidden": "true" },
    order.filter((state) => counts[state]).map((state) => h("span", { class: state, style: `flex:${counts[state]}` })));
}

export function tally(counts) {
  return [...STATES, "postponed"].filter((state) => counts[state]).map((state) => `${count(counts[state])} ${state}`).join(", ");
}

/** Builds a row of buttons of which one is pressed. Each option is `[value, label]`. */
export function choice(label, options, chosen, onChoose) {
  return h("div.choice", { role: "group", "aria-label": label }, options.map(([value, text]) =>
    h("button", { key: value, type: "button", "aria-pressed": String(value === chosen), onclick: () => onChoose(value) }, text)));
}

export function stateChoice(counts, chosen, onChoose) {
  const present = STATES.filter((state) => counts[state] || state === chosen);
  const options = present.map((state) => [state, `${state} ${count(counts[state] ?? 0)}`]);
  return present.length > 1 || chosen ? choice("State", [["", "all"], ...options], chosen, onChoose) : null;
}

/** Reads and writes the query of the page's address, which holds all that a shared link should bring back. */
export const query = {
  get: (name) => new URLSearchParams(location.search).get(name) ?? "",
  set(changes) {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(changes)) {
      if (value || value === 0) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    history.replaceState(history.state, "", url);
  },
};

/** Shows `view(data)` in `page.main`, and keeps it fresh. `load(data)` may give null for no change. */
export function live(page, load, view, pollMs) {
  let data = null;
  let lastTrouble = null;
  // This counts reloads. Data from before the latest may be for other filters, so "no change" can't refer to it.
  let [wanted, held] = [0, 0];
  let isPlaced = false;
  const place = history.state?.scrollY;
  const draw = (errorText = lastTrouble) => {
    lastTrouble = errorText;
    if (page.signal.aborted) return;
    render(page.main, standing(data, errorText) ?? [banner(errorText), view(data)]);
    if (data && !isPlaced) {
      isPlaced = true;
      // After Back, the browser tried this itself while the page was still empty.
      if (place) scrollTo(0, place);
      rememberPlace(page.signal);
    }
  };
  const ask = async () => {
    const mine = wanted;
    const fresh = await load(held === mine ? data : null);
    if (fresh && mine === wanted) [data, held] = [fresh, mine];
  };
  const reload = () => {
    wanted++;
    return ask().then(() => draw(null), draw);
  };
  draw();
  keepAsking(page.signal, ask, draw, pollMs);
  return { draw: () => draw(), reload };
}

/** Keeps the scroll position in the history's entry until `signal` aborts. */
function rememberPlace(signal) {
  const save = () => history.replaceState({ ...history.state, scrollY }, "");
  let timer;
  // Browsers limit how often an entry may be replaced, so this waits for the scrolling to stop.
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(save, SCROLL_REST_MS);
  }, { signal });
  addEventListener("click", save, { signal, capture: true });
  signal.addEventListener("abort", () => clearTimeout(timer));
}

function banner(errorText) {
  return errorText && h("p.banner", { role: "alert", key: "banner" }, `${errorText.message} This may be out of date. Trying again…`);
}

function standing(data, errorText) {
  if (errorText?.status === 404 || errorText?.status === 400) {
    const [href, text] = pagePath().startsWith("/jobs") ? ["/jobs", "See all jobs"] : ["/", "See all pipelines"];
    return empty("Not found", `${errorText.message.replace(/: see `leader (pipeline )?list`/, "")}. `, h("a", { href }, text));
  }
  if (data) return null;
  if (errorText) return empty("This can't be loaded", `${errorText.message} Trying again…`);
  return h("p.loading", { role: "status" }, "Loading…");
}
