// Shows the schedules.

import { address, call, get, post, session, whyNot } from "./api.js";
import { h } from "./dom.js";
import { count, jobLink, moment, plural, relative, source } from "./format.js";
import { ask, atOnce, field } from "./forms.js";
import { badge, button, buttonRow, code, empty, icon, live, table } from "./parts.js";
import { ownedBy } from "./teams.js";

export function schedulesPage(page) {
  page.setTitle("Schedules");
  const view = live(page, () => get("/schedules"), draw);

  function draw(schedules) {
    return [
      h("div.page-head", { key: "head" }, h("h1", null, "Schedules"), buttonRow(whyNot(), [h("a.button.primary", { href: "/new?schedule=1" }, "Add a schedule")])),
      session.user.personal && h("section.callout.waiting", { key: "note" }, h("p", null, "Schedules fire only while ", code("leader serve"), " runs on this store. ", code("leader ui"), " fires none.")),
      schedules.length ? h("section.card", { key: "list" }, list(schedules)) : empty("No schedules yet", "A schedule runs a branch at set times. An operator adds one here, or with ", code("leader schedule add"), "."),
    ];
  }

  function list(schedules) {
    return table(schedules, (each) => each.name, [
      ["State", (each) => badge(each.paused ? "paused" : "active"), "tight"],
      ["Schedule", (each) => [h("a.name", { href: address("/jobs", { schedule: each.name }) }, each.name), h("small.block.wrapped", { title: each.repo }, [source(each), each.branch].filter(Boolean).join(" at ")), h("small.phone-only.wrapped", null, code(each.cron), ` ${each.timezone}`)], "wide"],
      ["When", (each) => [code(each.cron), h("small.block", null, each.timezone)], "minor tight"],
      ["Next", (each) => each.next_slot && [relative(each.next_slot), h("small.clip.minor", null, moment(each.next_slot))], "tight"],
      ["Last job", (each) => each.last_job && h("span.result", null, each.last_state && icon(each.last_state, each.last_state), h("a", { href: jobLink(each.last_job) }, each.last_job)), "minor tight"],
      ["Owner", ownedBy, "minor tight dim"],
      [h("span.unseen", null, "Change"), buttons, "tight"],
    ]);
  }

  function buttons({ name, paused, timezone, owner, team }) {
    const path = `/schedules/${name}`;
    const verb = paused ? "Resume" : "Pause";
    const backfill = () => ask({
      title: `Backfill ${name}`,
      text: `Queues a job for each slot that has none, on these days in ${timezone}.`,
      fields: h("div.row", null, field("From", { name: "from", type: "date", required: true }), field("To", { name: "to", type: "date", required: true })),
      verb: "Queue the jobs",
      async onConfirm(form) {
        const slots = await post(`${path}/backfill`, Object.fromEntries(new FormData(form)));
        const fresh = slots.filter((slot) => slot.new).length;
        return `Queued ${plural(fresh, "job")}. Slots that had one already: ${count(slots.length - fresh)}.`;
      },
    });
    const remove = () => ask({ title: `Remove ${name}?`, text: "Its jobs stay.", verb: "Remove", danger: true, onConfirm: () => call("DELETE", path).then(view.reload) });
    return buttonRow(whyNot(owner, team), [button(verb, atOnce(verb, () => post(`${path}/${verb.toLowerCase()}`).then(view.reload))), button("Backfill…", backfill), button("Remove…", remove)], "in-row");
  }
}
