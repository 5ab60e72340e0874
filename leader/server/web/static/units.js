// Shows the units, including those that have ended.

import { call, get, post, whyNot } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, duration, jobLink } from "./format.js";
import { ask, field, tick } from "./forms.js";
import { badge, button, buttonRow, code, empty, live, table, when } from "./parts.js";
import { ownedBy, teamChoices, teamField } from "./teams.js";

export function unitsPage(page) {
  page.setTitle("Units");
  const view = live(page, () => get("/units", { all: true }), draw);

  function draw(units) {
    const ordered = units.toSorted((one, other) => (one.state === "ended") - (other.state === "ended"));
    return [
      h("div.page-head", { key: "head" }, h("h1", null, "Units"), buttonRow(whyNot(), [button("Start a unit", start, "primary")])),
      units.length ? h("section.card", { key: "list" }, list(ordered)) : empty("No units yet", "A unit is a warm container that runs actions with no launch. Start one, and use it with ", code("leader run --unit NAME"), "."),
    ];
  }

  function list(units) {
    const remark = (unit) => (unit.reason ? `${unit.reason}: ${unit.message}` : unit.job ? ["runs ", h("a", { href: jobLink(unit.job) }, unit.job)] : unit.message || unit.image);
    return table(units, (unit) => unit.container, [
      ["State", (unit) => badge(unit.state), "tight"],
      ["Unit", (unit) => [h("b", null, unit.name), h("small.block.wrapped", null, remark(unit))], "wide"],
      ["Owner", ownedBy, "minor tight dim"],
      ["Size", (unit) => `${unit.cpu} CPU, ${bytes(unit.memory)}`, "minor tight"],
      ["Actions", (unit) => count(unit.actions), "minor number"],
      ["Last active", (unit) => when(unit.last_active), "tight dim"],
      ["Idle timeout", (unit) => (unit.idle_timeout ? duration(unit.idle_timeout) : "never"), "minor number"],
      [h("span.unseen", null, "Change"), (unit) => !unit.reason && buttonRow(whyNot(unit.owner, unit.team), [button("Stop…", () => stop(unit))]), "tight"],
    ]);
  }

  async function start() {
    const teams = await teamChoices();
    ask({
      title: "Start a unit",
      fields: ({ wrong }) => [
        field("Name", { name: "name", required: true, wrong: wrong.name }, "Letters, digits, dots, dashes and underscores."),
        teamField(teams, { wrong: wrong.team }),
        h("div.row", { key: "size" },
          field("CPU", { name: "cpu", placeholder: "500m", wrong: wrong.cpu }),
          field("Memory", { name: "memory", placeholder: "1Gi", wrong: wrong.memory }),
          field("Idle timeout", { name: "idle_timeout", placeholder: "30m", wrong: wrong.idle_timeout })),
        field("Image", { name: "image", placeholder: "The server's usual one", wrong: wrong.image }),
        tick("For Spark, with its image, 1 CPU and 2Gi", "spark"),
      ],
      verb: "Start",
      onConfirm(form) {
        const given = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
        return post("/units", { ...given, spark: "spark" in given }).then(view.reload);
      },
    });
  }

  function stop({ name, job }) {
    const text = job ? `It is running an action of ${job}, which will fail.` : "Jobs that name it will be refused until it is started again.";
    ask({ title: `Stop ${name}?`, text, verb: "Stop", danger: true, onConfirm: () => call("DELETE", `/units/${name}`).then(view.reload) });
  }
}
