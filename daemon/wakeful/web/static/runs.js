// Every run, with search and filters. The address holds them, so that it can be kept.

import { get } from "../login/api.js";
import { h } from "./dom.js";
import { empty, heading, runList, searchBox } from "./parts.js";
import { refresh } from "./screen.js";
import { capital } from "./words.js";

const PAGE = 50;
const STATUSES = ["queued", "running", "waiting", "done", "failed", "stopped"];

export default function (_, params) {
  const value = (name) => params.get(name) ?? "";
  const firstSearch = value("search");
  let triggers, typing;

  function filter(name, wanted) {
    params.delete("before");
    wanted ? params.set(name, wanted) : params.delete(name);
    history.replaceState(null, "", `#/runs${params.size ? `?${params}` : ""}`);
    clearTimeout(typing);
    typing = setTimeout(refresh, name === "search" ? 150 : 0);
  }

  const select = (name, any, choices, label = (choice) => choice) =>
    h("select", { "aria-label": capital(name), onchange: (event) => filter(name, event.target.value) },
      [...new Set(["", ...choices, value(name)])].map((choice) =>
        h("option", { key: choice, value: choice, selected: choice === value(name) }, choice ? label(choice) : any)));

  const from = (before) => `#/runs?${new URLSearchParams({ ...Object.fromEntries(params), before })}`;

  return {
    title: "Runs",
    async load() {
      triggers ??= ["chat", ...(await get("triggers")).map((trigger) => trigger.name)];
      const asked = ["search", "status", "trigger", "before"].map((name) => [name, value(name)]);
      return get("runs", [...asked, ["limit", PAGE + 1]]);
    },
    view: (runs) => [
      heading("Runs", "Everything that it has done, newest first."),
      h(".filters", { role: "search" },
        searchBox(firstSearch, "Search tasks, events and results", (words) => filter("search", words)),
        select("status", "Any status", STATUSES, capital),
        select("trigger", "Any trigger", triggers)),
      runs.length > 0 && runList(runs.slice(0, PAGE)),
      !runs.length && (params.size
        ? empty("runs", "No run matches", "Try fewer words, or another filter.")
        : empty("runs", "No runs yet", "Each event or message that wakes it starts one.")),
      h("p.pager",
        value("before") && h("a", { href: from("") }, "← Newest"),
        runs.length > PAGE && h("a.older", { href: from(runs[PAGE - 1].id) }, "Older →")),
    ],
  };
}
