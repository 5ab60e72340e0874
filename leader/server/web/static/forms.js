// Builds form fields, and dialogs that ask for confirmation.

import { element, h, render } from "./dom.js";
import { problem } from "./parts.js";

/** The server is asked for a preview once typing has paused for this long. */
export const TYPING_MS = 350;
const MAX_OFFERED = 500;

/** `props.wrong` says what is wrong with the value, and is shown beside it. */
export function field(label, props, hint) {
  const { options, wrong, multiline, ...rest } = props;
  const described = { ...rest, "aria-label": label, "aria-invalid": wrong && "true", "aria-description": wrong };
  const control = options
    ? h("select", described, options.map(([value, text]) => h("option", { value }, text)))
    : h(multiline || /\n/.test(rest.value ?? "") ? "textarea" : "input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...described });
  return h("label.field", { key: props.name },
    h("span", null, label, props.required && h("small", null, " required")),
    control,
    wrong && h("small.wrong", { key: "wrong", role: "alert" }, wrong[0].toUpperCase() + wrong.slice(1)),
    hint && h("small", { key: "hint" }, hint));
}

/** Gives a field's options, of which the first stands for none. With too many names, it is a field for text. */
export const offered = (names, usual) => (names.length <= MAX_OFFERED ? [["", usual], ...names.map((name) => [name, name])] : null);

export function tick(label, name) {
  return h("label.tick", { key: name }, h("input", { type: "checkbox", name }), label);
}

/** Splits a refusal into messages for the fields of `form`, and an `errorText` that is shown below them. */
export function sortRefusal(error, form) {
  const wrong = Object.entries(error.fields ?? {});
  const fits = wrong.length > 0 && wrong.every(([name]) => form.querySelector(`[name="${CSS.escape(name)}"]`));
  return fits ? { wrong: error.fields, errorText: "" } : { wrong: {}, errorText: error.message };
}

/**
 * Opens a dialog. `fields` may be a function of `{ wrong, previewed, changed }`, which is called at each render.
 * If `onConfirm(form, previewed)` throws, the error is shown. If it returns a text, that is shown until the dialog closes.
 * `preview(form)` returns `previewed`, whose `summary` is shown. Nothing is confirmed until that is up to date.
 */
export function ask({ title, text, fields, verb, danger, onConfirm, preview, errorText = "" }) {
  const dialog = element("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  const state = { busy: false, errorText, wrong: {}, note: "", done: false, previewed: null, previews: 0, held: false };
  let timer;
  const draw = (changes) => {
    Object.assign(state, changes);
    const note = state.note || state.previewed?.summary || (preview && !state.errorText && "Working out what will run…");
    render(dialog, h("form", { onsubmit: confirm, oninput: changed },
      h("h2", null, title), text && h("p", null, text),
      h("div.fields", { key: "fields", hidden: state.done }, typeof fields === "function" ? fields({ ...state, changed }) : fields),
      h("div.outcome", { key: "outcome" },
        note && h("pre.note", { key: "note", role: "status" }, note),
        state.held && state.previewed && h("p", { key: "held", role: "alert" }, `Nothing is done yet. Check what will run, and then press ${verb}.`),
        problem(state.errorText),
        h("div.buttons", { key: "buttons" },
          h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
          !state.done && h("button", { class: danger ? "danger" : "primary", "aria-busy": String(state.busy) }, verb)))));
  };
  function changed() {
    if (!preview) return;
    clearTimeout(timer);
    timer = setTimeout(foresee, TYPING_MS);
    draw({ previewed: null, errorText: "", held: false, previews: state.previews + 1 });
  }
  async function foresee() {
    clearTimeout(timer);
    const [mine, form] = [++state.previews, dialog.firstChild];
    const result = await preview(form).then((previewed) => ({ previewed, errorText: "", wrong: {} }), (error) => sortRefusal(error, form));
    if (mine === state.previews) draw(result);
  }
  async function confirm(event) {
    event.preventDefault();
    if (state.busy || state.done) return;
    if (preview && !state.previewed) {
      draw({ held: true, errorText: "" });
      return foresee();
    }
    draw({ busy: true, errorText: "", wrong: {}, held: false });
    try {
      const note = await onConfirm(event.target, state.previewed);
      if (typeof note === "string") draw({ busy: false, done: true, note });
      else dialog.close();
    } catch (error) {
      draw({ busy: false, ...sortRefusal(error, event.target) });
    }
  }
  draw();
  document.body.append(dialog);
  dialog.showModal();
  if (preview) foresee();
}

/** Returns the handler of a button that acts at once. A refusal is shown in a dialog, where it can be tried again. */
export function atOnce(title, act) {
  return async ({ currentTarget, detail }) => {
    if (currentTarget.ariaBusy === "true" || detail > 1) return;
    currentTarget.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      // The sign-in form explains a session that has ended.
      if (error.status !== 401) ask({ title, errorText: error.message, verb: "Try again", onConfirm: () => act().then(() => null) });
    }
    currentTarget.ariaBusy = null;
  };
}

/**
 * Drops the second click of a double click. The first has often put something else under the pointer:
 * Resume in place of Pause, a dialog, or another page. A plain button or a checkbox that stays may be clicked quickly.
 */
export function ignoreDoubleClicks() {
  let first = null;
  document.addEventListener("click", (event) => {
    const control = event.target.closest("label.tick") ?? event.target.closest("a, button");
    if (event.detail === 1) first = control;
    if (event.detail <= 1 || !control) return;
    if (control === first && control.matches("button[type=button], label")) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }, { capture: true });
}
