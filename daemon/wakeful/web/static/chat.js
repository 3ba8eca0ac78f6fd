// A conversation with an agent. Each agent has its own.

import { get, path, post } from "../login/api.js";
import { h } from "./dom.js";
import { button, empty, heading, messageText, runLink, state, time, withCode } from "./parts.js";
import { questionCards } from "./questions.js";
import { act } from "./screen.js";

const LIVE = ["queued", "running", "waiting"];

export default function (name) {
  const agent = name || "main";
  const thread = `dashboard:${agent}`;
  const replies = []; // the daemon's own, to commands, which no run records
  let seen, size, lastAt;
  let isAtEnd = true;

  async function say(text) {
    // Followed: the answer goes to a channel only if this page has not shown it.
    const taken = await post("messages", { text, thread, agent, followed: true, ask_via: ["terminal"] });
    const at = lastAt ?? ""; // not this device's clock, which may differ
    if (taken.reply) replies.push({ at, kind: "owner", text }, { at, kind: "notice", text: taken.reply });
    isAtEnd = true;
  }

  async function send(form) {
    const box = form.elements.text;
    const text = box.value;
    if (!text.trim()) return;
    await say(text);
    box.value = box.value.replace(text, ""); // what was typed meanwhile stays
  }

  const picker = (agents) =>
    h("select", { "aria-label": "Agent", onchange: (event) => (location.hash = path`#/chat/${event.target.value}`) },
      agents.map((each) => h("option", { selected: each === agent }, each)));

  onscroll = () => (isAtEnd = innerHeight + scrollY > document.body.scrollHeight - 120);
  return {
    title: "Chat",
    load: () => get(path`threads/${thread}`),
    view({ turns, run, agents }) {
      lastAt = turns.at(-1)?.at;
      const all = [...turns, ...replies].sort((a, b) => (a.at > b.at) - (a.at < b.at));
      return [
        heading("Chat", null,
          agents.length > 1 && picker(agents),
          turns.length > 0 && button("Start afresh", () => say("/new"))),
        h(".turns", { role: "log" },
          all.map(turn),
          !all.length && empty("chat", "What can it do for you?",
            "Ask a question, give it a task, or have it remind you of something."),
          questionCards(run?.questions ?? []),
          run?.trouble && h("p.callout.bad.text", withCode(run.trouble)),
          LIVE.includes(run?.status) && progress(run)),
        h("form.field.composer", { onsubmit: act(send) },
          h("textarea", { name: "text", rows: 1, placeholder: "Write a message", "aria-label": "Message", onkeydown }),
          h("button.primary", "Send")),
      ];
    },
    shown({ run }) {
      if (isAtEnd && size !== (size = document.body.scrollHeight)) scrollTo(0, size);
      if (run?.status === "done" && !document.hidden && seen !== (seen = run.id)) post(path`runs/${seen}/seen`);
    },
  };
}

function onkeydown(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

const turn = (said) =>
  h(".turn", { class: `from-${said.kind}` },
    messageText(said),
    said.run && said.kind !== "owner" && h("p.facts", runLink(said.run, time(said.at))));

const progress = (run) =>
  h(".progress",
    state(run.status, run.status === "running" ? "Working" : run.standing),
    runLink(run.id, "Follow it"),
    button("Stop", () => post(path`runs/${run.id}/stop`), "quiet"));
