// Signs in, and shows the page that the address names.

import { actionPage } from "./action.js";
import { call, get, session } from "./api.js";
import { h, render } from "./dom.js";
import { field } from "./forms.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { newJobPage } from "./new.js";
import { button, code, empty, problem, query } from "./parts.js";
import { schedulesPage } from "./schedules.js";
import { unitsPage } from "./units.js";

const PAGES = { "/new": newJobPage, "/schedules": schedulesPage, "/units": unitsPage };
const main = document.getElementById("main");
let leaving = new AbortController();

function clear() {
  leaving.abort();
  leaving = new AbortController();
  document.querySelector("dialog")?.close();
  render(main);
  drawTop();
}

function show() {
  if (!session.user) return;
  clear();
  const page = { main, signal: leaving.signal, go, setTitle: (title) => (document.title = `${title} · Leader`) };
  const id = location.pathname.match(/^\/jobs\/(.+)/)?.[1];
  if (id) (query.get("action") ? actionPage : jobPage)(page, id);
  else (PAGES[location.pathname] ?? jobsPage)(page);
}

function go(address) {
  history.pushState(null, "", address);
  show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

function drawTop() {
  const { user } = session;
  const here = location.pathname.startsWith("/jobs") ? "/" : location.pathname;
  const link = (href, text) => h("a", { href, "aria-current": href === here && "page" }, text);
  render(document.getElementById("top"),
    h("a.brand", { href: "/" }, h("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 }), h("span", null, "Leader")),
    user && h("nav", { "aria-label": "Pages" }, link("/", "Jobs"), link("/schedules", "Schedules"), link("/units", "Units")),
    h("div.account", null,
      user && h("span.who", null, user.name, user.role !== user.name && h("small", null, user.role)),
      h("button.quiet", { type: "button", onclick: switchTheme, "aria-label": "Switch between light and dark", title: "Light or dark" },
        h("svg.theme", { viewBox: "0 0 16 16" }, h("circle", { cx: 8, cy: 8, r: 6.5 }), h("path", { d: "M8 1.5a6.5 6.5 0 0 1 0 13z" }))),
      user && !user.personal && button("Sign out", () => call("DELETE", "/pages/session").then(() => askForToken()), "quiet")));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = dataset.theme = dark ? "light" : "dark";
}

function askForToken(trouble) {
  session.user = null;
  clear();
  document.title = "Sign in · Leader";
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim());
  };
  render(main, h("form.card.sign-in", { onsubmit },
    h("h1", null, "Sign in"),
    field("Token", { name: "token", type: "password", autocomplete: "current-password", pattern: " *[!-~]+ *", required: true }),
    problem(trouble),
    h("button.primary", null, "Sign in"),
    h("p.dim", null, "An admin makes a token with ", code("leader token create"), ". A server's first is in the file ", code("token"), " in its home. ", code("leader ui"), " prints a link that signs you in.")));
  main.querySelector("input").focus();
}

async function signIn(token) {
  try {
    session.user = await call("POST", "/pages/session", { token });
    show();
  } catch (error) {
    askForToken(error.status === 401 ? "This server doesn't know that token." : error.message);
  }
}

async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    history.replaceState(null, "", location.pathname + location.search);
    return signIn(token);
  }
  try {
    session.user = await get("/pages/session");
    show();
  } catch (error) {
    if (error.status === 401) return;
    render(main, empty("This can't be loaded", `${error.message} Trying again…`));
    setTimeout(start, 2000);
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']:not([download])");
  if (!link || event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});
document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    search.focus();
  }
});
document.querySelector(".skip").onclick = (event) => {
  event.preventDefault();
  main.focus();
};
addEventListener("popstate", () => (location.hash.startsWith("#token=") ? start() : show()));
session.onEnded = () => main.querySelector(".sign-in") || askForToken();
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
drawTop();
start();
