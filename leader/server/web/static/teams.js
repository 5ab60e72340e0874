// Shows the team that a thing belongs to, and offers the teams that a new one may belong to.

import { get, session } from "./api.js";
import { h } from "./dom.js";
import { field } from "./forms.js";

export const ownedBy = ({ owner, team }) => [owner, team && h("small.block", null, `team ${team}`)];

/** Gives the options of the field, of which the first is the server's default. With no teams it gives none. */
export async function teamChoices() {
  const { role, teams: own } = session.user;
  if (role !== "admin" && own.length === 0) return [];
  // Without the list, the server still picks the team, or says that it needs one.
  const listed = await get("/teams").catch(() => []);
  const names = listed.filter((team) => team.may_operate).map((team) => team.name);
  if (names.length === 0) return [];
  const first = own.length > 1 ? ["", "Choose a team"] : own.length ? [own[0], own[0]] : ["", "No team"];
  const none = role === "admin" && own.length > 0 ? [["none", "No team"]] : [];
  return [first, ...names.filter((name) => name !== first[0]).map((name) => [name, name]), ...none];
}

export function teamField(options, { value, wrong }) {
  const required = session.user.teams.length > 1;
  return options.length > 0 && field("Team", { name: "team", options, value: options.some(([name]) => name === value) ? value : options[0][0], required, wrong });
}
