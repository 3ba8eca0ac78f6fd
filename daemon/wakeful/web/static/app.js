// The frame around the pages, and which page an address shows.

import { logOut } from "../login/api.js";
import { draw, h } from "./dom.js";
import { icon } from "./parts.js";
import { act, follow, show } from "./screen.js";

// By the first word of the address: its module, and the tab that it belongs to.
const PAGES = {
  "": ["home", "Home"],
  runs: ["runs", "Runs"],
  run: ["run", "Runs"],
  chat: ["chat", "Chat"],
  triggers: ["triggers", "Triggers"],
  memory: ["memory", "Learned"],
  skills: ["skills", "Learned"],
  workflows: ["workflows", "Learned"],
  rules: ["rules", "Learned"],
  cost: ["cost", "Cost"],
};
const TABS = { Home: "", Runs: "runs", Chat: "chat", Triggers: "triggers", Learned: "memory", Cost: "cost" };
const main = document.querySelector("main");
let tab;
let waiting = 0;

function drawFrame(title, questions = waiting) {
  waiting = questions;
  document.title = `${waiting ? `(${waiting}) ` : ""}${title} · wakeful`;
  const link = ([name, where]) =>
    h("a", { href: `#/${where}`, "aria-current": name === tab && "page" },
      icon(name.toLowerCase()),
      h("span", name),
      name === "Home" && waiting > 0 && h("span.badge", `${waiting}`, h("span.unseen", " waiting")));
  draw(document.querySelector("nav"), Object.entries(TABS).map(link));
}

async function go() {
  const hash = location.hash;
  const [, name = "", id = "", query] = hash.match(/^#\/([a-z]*)\/?([\w.-]*)\??(.*)/) ?? [];
  const [module, owner] = Object.hasOwn(PAGES, name) ? PAGES[name] : PAGES[""];
  const page = (await import(`./${module}.js`)).default(id, new URLSearchParams(query));
  if (hash !== location.hash) return;
  if (tab) main.focus({ preventScroll: true });
  tab = owner;
  drawFrame(page.title);
  await show(page);
}

document.getElementById("skip").onclick = () => main.focus();
document.getElementById("logout").onclick = act(logOut);
addEventListener("keydown", (event) => {
  const box = main.querySelector("input[type=search], .composer textarea");
  if (event.key === "/" && box && !event.target.closest("input, textarea, select")) {
    event.preventDefault();
    box.focus();
  }
});
addEventListener("hashchange", go);
follow(drawFrame);
go();
