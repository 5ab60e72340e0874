// Shows the audit log. A search may read all of it, so the page asks only when the user does.

import { address, get } from "./api.js";
import { h, render } from "./dom.js";
import { clock, jobLink, moment, relative } from "./format.js";
import { TYPING_MS } from "./forms.js";
import { button, empty, problem, query, table } from "./parts.js";

const PAGE = 50;
const FILTERS = { actor: "Person or token", verb: "Verb", subject: "Subject" };

export function auditPage({ main, signal, setTitle }) {
  setTitle("Audit log");
  let [entries, error, asked, timer] = [null, null, 0, null];
  signal.addEventListener("abort", () => clearTimeout(timer));
  main.addEventListener("signedin", load, { signal });
  draw();
  load();

  async function load() {
    const mine = ++asked;
    const wanted = { ...filters(), before: query.get("before"), limit: PAGE + 1 };
    const answer = await get("/audit", wanted).then((found) => [found, null], (refusal) => [null, refusal]);
    if (mine !== asked || signal.aborted) return;
    [entries, error] = answer;
    draw();
  }

  function search(name, label) {
    const oninput = ({ target }) => {
      query.set({ [name]: target.value, before: "" });
      clearTimeout(timer);
      timer = setTimeout(load, TYPING_MS);
    };
    return h("input", { key: name, type: "search", "aria-label": label, placeholder: label, autocapitalize: "off", value: query.get(name), oninput });
  }

  function draw() {
    if (error?.status === 403) return render(main, empty("The audit log is not for you", error.message));
    const [shown, before] = [entries?.slice(0, PAGE), query.get("before")];
    const hasMore = entries?.length > PAGE;
    render(main,
      h("div.page-head", { key: "head" }, h("h1", null, "Audit log"), button("Refresh", load)),
      h("section.card.audit", { key: "entries" },
        h("div.card-head", null, Object.entries(FILTERS).map(([name, label]) => search(name, label))),
        error && h("div.padded", { key: "refusal" }, problem(error.message)),
        !error && !entries && h("p.loading", { key: "loading", role: "status" }, "Loading…"),
        shown && (shown.length ? list(shown) : empty("No entry matches", "Search for less, or ", h("a", { href: "/audit" }, "clear the filters"), ".")),
        (hasMore || before) && h("div.pager", { key: "pager" },
          before && h("a.button", { href: narrowed({}) }, "Newest"),
          hasMore && h("a.button", { href: narrowed({ before: shown.at(-1).id }) }, "Older"))));
  }
}

const filters = () => Object.fromEntries(Object.keys(FILTERS).map((name) => [name, query.get(name)]));
const narrowed = (changes) => address("/audit", { ...filters(), ...changes });

function list(entries) {
  const time = ({ time }) => [h("time", { datetime: time, title: moment(time) }, clock(time)), h("small.clip", null, relative(time))];
  const only = (name, entry) => h("a.plain", { href: narrowed({ [name]: entry[name] }) }, entry[name]);
  const isRefused = (entry) => entry.detail === "refused";
  const isJob = (entry) => /^(job|action)\./.test(entry.verb) && entry.subject && !isRefused(entry);
  const what = (entry) => [
    only("verb", entry), " ",
    isJob(entry) ? h("a.name", { href: jobLink(entry.subject) }, entry.subject) : h("b", null, entry.subject),
    h("small.block.phone-only", null, "by ", only("actor", entry)),
    entry.detail && h("small.block", { class: isRefused(entry) && "wrong" }, entry.detail),
  ];
  return table(entries, (entry) => entry.id, [
    ["Time", time, "tight"],
    ["Who", (entry) => only("actor", entry), "minor who-did"],
    ["Did", what, "did"],
    ["Owner", (entry) => entry.owner, "minor who-did dim"],
    ["From", (entry) => entry.address, "minor tight dim"],
  ]);
}
