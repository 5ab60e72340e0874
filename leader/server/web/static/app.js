// Signs in, and shows the page that the address names.

import { actionPage } from "./action.js";
import { address, call, get, session } from "./api.js";
import { auditPage } from "./audit.js";
import { element, h, render } from "./dom.js";
import { atOnce, field, ignoreDoubleClicks } from "./forms.js";
import { jobPage } from "./job.js";
import { FILTERS, jobsPage } from "./jobs.js";
import { newJobPage } from "./new.js";
import { button, code, empty, problem, query } from "./parts.js";
import { pipelinePage } from "./pipeline.js";
import { pipelinesPage } from "./pipelines.js";
import { PREFIX, pagePath, withPrefix } from "./prefix.js";
import { schedulesPage } from "./schedules.js";
import { unitsPage } from "./units.js";

const PAGES = { "/jobs": jobsPage, "/jobs/": jobsPage, "/new": newJobPage, "/schedules": schedulesPage, "/units": unitsPage, "/audit": auditPage };
const main = document.getElementById("main");
const signInMain = element("main", { id: "main", tabindex: -1 });
const SESSION_ENDED = "You were signed out: your token was revoked, or your session has ended. What you typed is kept.";
let leaving = new AbortController();
// This holds the page that is kept out of the document until the next sign-in.
let kept = null;
// This is the address at which a sign-in through the provider starts, if the server has one.
let providerStart = null;

function clear() {
  leaving.abort();
  leaving = new AbortController();
  document.querySelector("dialog")?.close();
  render(main);
  drawTop();
}

function show() {
  kept = null;
  if (!session.user || session.ended) return;
  // The list of jobs was once at the root, and links to it have its filters.
  if (pagePath() === "/" && [...FILTERS, "cursor"].some(query.get)) history.replaceState(history.state, "", withPrefix(`/jobs${location.search}`));
  clear();
  const page = { main, signal: leaving.signal, go, setTitle: (title) => (document.title = `${title} · Leader`) };
  const id = pagePath().match(/^\/jobs\/(.+)/)?.[1];
  const pipeline = pagePath().match(/^\/pipelines\/(.+)/)?.[1];
  if (id) (query.get("action") ? actionPage : jobPage)(page, id);
  else if (pipeline) pipelinePage(page, pipeline);
  else (PAGES[pagePath()] ?? pipelinesPage)(page);
}

function go(address) {
  history.pushState(null, "", withPrefix(address));
  show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

function drawTop() {
  const user = session.ended ? null : session.user;
  const here = pagePath().replace(/^\/jobs.*/, "/jobs").replace(/^\/pipelines.*/, "/");
  const link = (href, text) => h("a", { href, "aria-current": href === here && "page" }, text);
  render(document.getElementById("top"),
    h("a.brand", { href: "/" }, h("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 }), h("span", null, "Leader")),
    user && h("nav", { "aria-label": "Pages" }, link("/", "Pipelines"), link("/jobs", "Jobs"), link("/schedules", "Schedules"), link("/units", "Units"), user.role === "admin" && !user.personal && link("/audit", "Audit")),
    h("div.account", null,
      user && h("span.who", null, user.name, user.role !== user.name && h("small", null, user.role)),
      h("button.quiet", { type: "button", onclick: switchTheme, "aria-label": "Switch between light and dark", title: "Light or dark" },
        h("svg.theme", { viewBox: "0 0 16 16" }, h("circle", { cx: 8, cy: 8, r: 6.5 }), h("path", { d: "M8 1.5a6.5 6.5 0 0 1 0 13z" }))),
      user && !user.personal && button("Sign out", atOnce("You are still signed in", signOut), "quiet")));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = dataset.theme = dark ? "light" : "dark";
}

async function signOut() {
  try {
    await call("DELETE", "/pages/session", { query: { prefix: PREFIX } });
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  // This closes the dialog that offered to try again.
  document.querySelector("dialog")?.close();
  endSession({ byUser: true });
}

/** Takes the page and its open dialog out of the document, with all that is typed in them, and asks for a token. */
function endSession({ byUser }) {
  if (session.ended) return;
  session.ended = true;
  const dialog = document.querySelector("dialog[open]");
  // Unlike close(), this sends no event that would discard the dialog.
  dialog?.remove();
  dialog?.removeAttribute("open");
  if (session.user) kept = { dialog, title: document.title, onlyFor: byUser ? session.user.name : null };
  const why = session.user?.sign_in === "oidc" ? "Your session has ended." : SESSION_ENDED;
  askForToken(session.user && !byUser && why);
}

/** Puts the kept page back, or shows the page that the address names. */
function beginSession(user) {
  Object.assign(session, { user, ended: false });
  signInMain.replaceWith(main);
  render(signInMain);
  if (kept?.onlyFor && kept.onlyFor !== user.name) {
    history.replaceState(null, "");
    kept = null;
  }
  if (!kept) return show();
  drawTop();
  document.title = kept.title;
  if (kept.dialog) document.body.appendChild(kept.dialog).showModal();
  kept = null;
  main.dispatchEvent(new Event("signedin"));
}

async function askForToken(errorText) {
  session.ended = true;
  main.replaceWith(signInMain);
  drawTop();
  document.title = "Sign in · Leader";
  const provider = await get("/oidc").catch(() => ({ start: providerStart }));
  if (!session.ended) return;
  providerStart = provider.start;
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim());
  };
  render(signInMain, h("form.card.sign-in", { onsubmit },
    h("h1", null, "Sign in"),
    problem(provider.problem && `You are not signed in: ${provider.problem}.`),
    providerStart && [
      h("a.button.primary", { href: address(providerStart, { page: pagePath() + location.search }) }, "Sign in with single sign-on"),
      h("p.dim.or", null, "or with a token"),
    ],
    field("Token", { name: "token", type: "password", autocomplete: "current-password", pattern: " *[!-~]+ *", required: true }),
    errorText && h("div", null, problem(errorText)),
    h("button", { class: !providerStart && "primary" }, "Sign in"),
    h("p.dim", null, "An admin makes a token with ", code("leader token create"), ". A server's first is in the file ", code("token"), " in its home. ", code("leader ui"), " prints a link that signs you in.")));
  if (providerStart) signInMain.querySelector("a").focus();
  else signInMain.querySelector("input").select();
}

async function signIn(token) {
  try {
    beginSession(await call("POST", "/pages/session", { token, query: { prefix: PREFIX } }));
  } catch (error) {
    askForToken(error.message === "the token is not known" ? "This server doesn't know that token." : error.message);
  }
}

async function start() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    history.replaceState(null, "", location.pathname + location.search);
    return signIn(token);
  }
  try {
    beginSession(await get("/pages/session"));
  } catch (error) {
    if (error.status === 401) return;
    // While the provider is down, a token must still get someone in.
    if (error.message.includes("sign-in provider")) return askForToken(error.message);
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
  document.getElementById("main").focus();
};
addEventListener("popstate", () => (location.hash.startsWith("#token=") ? start() : show()));
session.onEnded = () => endSession({ byUser: false });
ignoreDoubleClicks();
// The browser would otherwise resolve a relative address again on each page.
document.querySelector("link[rel=icon]").href = withPrefix("/static/icon.svg");
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
drawTop();
start();
