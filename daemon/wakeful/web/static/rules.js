// The rules that "always" has saved.

import { get, path, remove } from "../login/api.js";
import { h } from "./dom.js";
import { learnedPage, row } from "./learned.js";
import { button, empty, facts, time } from "./parts.js";

const rule = ({ id, tool, agent, trigger, created_at }) =>
  row(id,
    [
      h("p", "Every call of ", h("code", tool)),
      facts(`agent ${agent}`, trigger === "chat" ? "for your messages" : `for trigger ${trigger}`, ["saved ", time(created_at)]),
    ],
    button("Revoke", () => remove(path`rules/${id}`).then(() => "Revoked. It asks again.")));

export default () =>
  learnedPage("Rules", "What it may do without asking, because you answered “always”.", () => get("rules"), (rules) =>
    rules.length
      ? h("ul.list", rules.map(rule))
      : empty("learned", "No saved rules", "Choose “Always allow” on an approval, and it is listed here."));
