// Work of hours or days, and how far it has come.

import { h } from "./dom.js";
import { row } from "./learned.js";
import { facts, runLink, section, state } from "./parts.js";
import { count, dollars } from "./words.js";

function project({ id, goal, status, run, usd, budget_usd, items }) {
  const done = items.filter((item) => item.done).length;
  return row(id, [
    h("p.text.clamp", goal),
    facts(
      status === "going" ? state("running", "Going") : state(status),
      items.length ? `${done} of ${count(items.length, "item")} done` : "Not planned yet",
      `${dollars(usd)} of ${dollars(budget_usd)}`,
      runLink(run, "Latest run"),
    ),
    items.length > 0 && h("details", h("summary", "Its items"),
      items.map((item) => h("p.text", h("span.sign", item.done ? "✓" : "·"), item.title))),
  ]);
}

export const projectList = (projects) => projects.length > 0 && section("Projects", null, h("ul.list", projects.map(project)));
