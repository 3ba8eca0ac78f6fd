// What it knows how to do, and the latest changes to that.

import { get, path, post, remove } from "../login/api.js";
import { h } from "./dom.js";
import { learnedPage, row } from "./learned.js";
import { button, empty, facts, section, time } from "./parts.js";
import { refresh } from "./screen.js";
import { capital } from "./words.js";

export default function () {
  const opened = new Set();

  async function load() {
    const [skills, changes] = await Promise.all([get("skills"), get("skill-changes", { limit: 15 }).catch(() => [])]);
    const whole = (skill) => (opened.has(skill.name) && !skill.broken ? get(path`skills/${skill.name}`) : skill);
    return { skills: await Promise.all(skills.map(whole)), changes };
  }

  const skill = ({ name, description, origin, tool, out_of_use, broken, body, files }) =>
    row(name,
      [
        h("h3", name, tool && h("span.tag", `tool ${tool}`)),
        h("p.text", description),
        broken && h("p.text.bad", `Skipped: ${broken}`),
        out_of_use && h("p.text.bad", `Its tool is out of use: ${out_of_use}`),
        origin && facts(capital(origin)),
        !broken && h("details", { ontoggle: (event) => event.target.open && refresh(opened.add(name)) },
          h("summary", "Read it"),
          files && [h("pre", body), facts(...files)]),
      ],
      button("Remove", () => remove(path`skills/${name}`).then(() => "Removed. Undo is below."), "quiet"));

  return learnedPage("Skills", "Instructions and tools that it loads when a task calls for them.", load, ({ skills, changes }) => [
    skills.length
      ? h("ul.list", skills.map(skill))
      : empty("learned", "No skills", "Install some with ", h("code", "wakeful skills add"), "."),
    changes.length > 0 && section("Latest changes", null, h("ul.list", changes.map(past))),
  ]);
}

/** Only a skill's last change can be taken back. */
function past(change, _, all) {
  const isLast = change === all.find((each) => each.name === change.name && !each.undone);
  return row(change.n,
    [h("p", `${capital(change.action)} `, h("strong", change.name)), facts(change.origin, time(change.at), change.undone && "undone")],
    isLast && button("Undo", () => post(path`skills/${change.name}/undo`).then(() => "Undone."), "quiet"));
}
