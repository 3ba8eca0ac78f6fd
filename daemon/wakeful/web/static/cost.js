// Where the money went.

import { get } from "../login/api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { heading, section } from "./parts.js";
import { capital, day, dollars, number, percent, sum } from "./words.js";

const GROUPS = ["trigger", "model", "day"];

export default () => ({
  title: "Cost",
  load: () => Promise.all([get("overview"), ...GROUPS.map((by) => get("cost", { by }))]),
  view: ([{ days, usd_per_day: cap }, ...groups]) => [
    heading("Cost", `${dollars(sum(days.map((each) => each.usd)))} in the last ${days.length} days, with a cap of ${dollars(cap)} a day.`),
    h(".card", chart(days, cap)),
    groups.map((rows, at) => rows.length > 0 && table(GROUPS[at], rows, groups.at(-1).at(-1).day)),
  ],
});

function table(by, rows, since) {
  const columns = {
    Calls: (row) => number(row.model_calls),
    "Tokens in": (row) => number(row.input + row.cache_read + row.cache_write),
    "Tokens out": (row) => number(row.output),
    Cached: (row) => (row.cache_hit_rate === null ? "–" : percent(row.cache_hit_rate)),
    Cost: (row) => dollars(row.usd),
  };
  const cells = (tag, text) =>
    Object.keys(columns).map((name) => h(tag, { class: name.startsWith("Tokens") && "wide" }, text(name)));
  const line = (row) =>
    h("tr", h("th", { scope: "row" }, by === "day" ? day(row.day) : (row[by] ?? "Other")), cells("td", (name) => columns[name](row)));
  return section(`By ${by}`, h("span.soft", `since ${day(since)}`),
    h(".list", h("table.costs",
      h("thead", h("tr", h("th", capital(by)), cells("th", (name) => name))),
      h("tbody", rows.map(line)))));
}
