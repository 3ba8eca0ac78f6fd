// The owner's workflows, the learned ones, and projects.

import { get, path, post } from "../login/api.js";
import { h } from "./dom.js";
import { learnedPage, row } from "./learned.js";
import { button, empty, facts } from "./parts.js";
import { projectList } from "./projects.js";
import { count, dollars } from "./words.js";

const workflow = ({ name, kind, triggers, uses, fallbacks, saved_usd, text }) =>
  row(name,
    [
      h("h3", name, h("span.tag", { class: kind === "retired" && "warm" }, kind)),
      facts(
        triggers.length > 0 && `For ${triggers.join(", ")}`,
        count(uses, "use"),
        kind !== "written" && count(fallbacks, "fallback"),
        saved_usd > 0 && `${dollars(saved_usd)} saved`,
      ),
      h("details", h("summary", "Its steps"), h("pre", text)),
    ],
    kind === "learned" && button("Retire", () => post(path`workflows/${name}/retire`).then(() => "Retired. The agent does the job again."), "quiet"),
    kind === "retired" && button("Use again", () => post(path`workflows/${name}/undo`).then(() => "It is in use again."), "quiet"));

const load = () => Promise.all([get("workflows"), get("projects")]);

export default () =>
  learnedPage("Workflows", "Fixed steps that need fewer model calls, or none.", load, ([workflows, projects]) => [
    workflows.length
      ? h("ul.list", workflows.map(workflow))
      : empty("learned", "No workflows yet", "When a trigger's runs keep taking the same path, it offers you one."),
    projectList(projects),
  ]);
