// Shows what an attempt was given, or what is known of an action that has no attempt.

import { get } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, isOver, jobLink } from "./format.js";
import { code, copyable, facts, problem, query, section } from "./parts.js";

const MAX_INPUTS = 50;
const MAX_TEXT = 20000;

export class Given {
  #key;
  #found;
  #errorText;

  /** Asks again only when the answer may differ, since the server reads the job's whole history for it. */
  async load(id, { action }) {
    const attempt = action.attempts[Number(query.get("attempt")) - 1];
    const key = [attempt?.number ?? action.state, action.attempts.length, action.attempts.at(-1)?.image].join(" ");
    if (action.kind !== "action" || key === this.#key) return;
    try {
      [this.#found, this.#errorText] = [await get(`/jobs/${id}/given`, { action: action.name, attempt: attempt?.number }), null];
      this.#key = key;
    } catch (error) {
      [this.#found, this.#errorText] = [null, error.message];
    }
  }

  show({ job, action, shell }) {
    const given = this.#found;
    if (this.#errorText) return section("What it was given", null, h("div.padded", null, problem(this.#errorText)));
    if (!given || !(given.run || given.command.length || given.entry_point)) return null;
    const words = given.command.map(quoted).join(" ");
    const secrets = Object.entries(given.secrets).map(([name, key]) => `${name}=*** (secret ${key})`);
    const title = given.attempt ? "What it was given" : isOver(action.state) ? "What it would have been given" : "What it will be given";
    const remark = given.attempt ? action.attempts.length > 1 && `Attempt ${given.attempt}` : !given.filled_in && "Its expressions are filled in once it is ready";
    return section(title, remark && h("span.dim", null, remark),
      facts([
        ["Script", text(given.run)],
        [given.run ? "Arguments" : "Command", text(given.entry_point ? `(the image's entry point) ${words}` : words)],
        ["Item", text(given.item)],
        ["Image", text(given.image)],
        ["Packages", text(given.requirements.join("\n"))],
        ["Variables", text([...assignments(given.env), ...secrets].join("\n"))],
        ["Also set", text(assignments(given.leader_env).join("\n"))],
        ...Object.entries(given.files).map(([path, content]) => [`File ${path}`, text(content || " ")]),
        ["Paths", text(given.paths?.join("\n"))],
        ["Inputs", given.input_count > 0 && inputs(job, given)],
      ]),
      shell && h("div.card-foot", { key: "shell" }, copyable("To debug", shell)));
  }
}

const quoted = (word) => (/^([\w@%+=:,./-]+|\*\*\*)$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const assignments = (variables) => Object.entries(variables).map(([name, value]) => `${name}=${quoted(value)}`);
const text = (value) => value && h("pre.given", null, value.length > MAX_TEXT ? `${value.slice(0, MAX_TEXT)}…` : value.trimEnd());

function inputs(job, { inputs: all, input_count: size }) {
  const line = ({ folder, action, size: length, incomplete }) => h("p", null,
    code(`$LEADER_INPUTS/${folder}/`), " from ", h("a", { href: jobLink(job.id, { action }) }, action), `, ${bytes(length)}`, incomplete && ", incomplete");
  return [all.slice(0, MAX_INPUTS).map(line), size > MAX_INPUTS && h("p.dim", null, `And ${count(size - MAX_INPUTS)} more.`)];
}
