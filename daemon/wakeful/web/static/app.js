// The frame around the pages, and which page an address shows.

import { logOut } from "../login/api.js";
import { draw, h } from "./dom.js";
import { icon } from "./parts.js";
import { act, follow, show } from "./screen.js";

import chat from "./chat.js";
import cost from "./cost.js";
import home from "./home.js";
import memory from "./memory.js";
import messages from "./messages.js";
import rules from "./rules.js";
import run from "./run.js";
import runs from "./runs.js";
import skills from "./skills.js";
import triggers from "./triggers.js";
import workflows from "./workflows.js";

// By the first word of the address: the page, and the tab that it belongs to.
const PAGES = {
  "": [home, "Home"],
  messages: [messages, "Home"],
  runs: [runs, "Runs"],
  run: [run, "Runs"],
  chat: [chat, "Chat"],
  triggers: [triggers, "Triggers"],
  memory: [memory, "Learned"],
  skills: [skills, "Learned"],
  workflows: [workflows, "Learned"],
  rules: [rules, "Learned"],
  cost: [cost, "Cost"],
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

function go() {
  const [, name = "", id = "", query] = location.hash.match(/^#\/([a-z]*)\/?([\w-]*)\??(.*)/) ?? [];
  const [open, owner] = Object.hasOwn(PAGES, name) ? PAGES[name] : PAGES[""];
  const page = open(id, new URLSearchParams(query));
  if (tab) main.focus({ preventScroll: true });
  tab = owner;
  drawFrame(page.title);
  show(page);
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
go();
follow(drawFrame);
