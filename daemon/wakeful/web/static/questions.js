// The open questions, each with its buttons.

import { path, post } from "../login/api.js";
import { h } from "./dom.js";
import { facts, runLink, time } from "./parts.js";
import { act, redraw } from "./screen.js";

const KINDS = { approval: "Approval", question: "Question", handoff: "Paused run" };
const LABELS = {
  approval: { yes: "Approve", no: "Deny", always: "Always allow" },
  handoff: { yes: "Go on", no: "Stop" },
};
const SETTLE_MS = 700;
let shown = [];
let settling = 0;

export function questionCards(questions) {
  // When one goes, the next moves under the pointer, and must not take a click meant for it.
  if (shown.some((id, at) => questions[at] && questions[at].id !== id)) {
    clearTimeout(settling);
    settling = setTimeout(() => redraw((settling = 0)), SETTLE_MS);
  }
  shown = questions.map((question) => question.id);
  return questions.map(card);
}

function card({ id, run, kind, text, options, expires_at }) {
  const send = async (answer) => {
    await post(path`questions/${id}`, { answer });
    return "Answered.";
  };
  const choice = (option) => {
    const label = LABELS[kind]?.[option];
    const props = { disabled: settling > 0, onclick: act(() => send(option)) };
    return h("button", { ...props, class: label && option === "yes" && "primary" }, label ?? option);
  };
  const hint = kind === "question" ? "Answer in your own words" : "Or say what to do instead";
  return h("article.question", { key: id },
    facts(h("strong", KINDS[kind]), runLink(run), expires_at && ["counts as no ", time(expires_at)]),
    wording(kind, text),
    h(".answers",
      options.map(choice),
      h("form.field", { onsubmit: act((form) => send(form.elements.words.value)) },
        h("input", { name: "words", required: true, autocomplete: "off", placeholder: hint, "aria-label": hint }),
        h("button", "Send"))));
}

/** In an approval the daemon indents the arguments, and lets none of them break a line. */
function wording(kind, text) {
  const [, head, args, tail] = (kind === "approval" && text.match(/^(.*)\n((?: {2}.*\n)*)([^]*)$/)) || [];
  if (!head) return h("p.text", text);
  return [h("h3", head), args && h("pre", args.replace(/^ {2}/gm, "").trimEnd()), h("p.text.soft", tail)];
}
