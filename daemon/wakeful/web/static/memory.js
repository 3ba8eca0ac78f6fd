// What it remembers, what waits in quarantine, and the latest changes.

import { get, post } from "../login/api.js";
import { h } from "./dom.js";
import { learnedPage, row } from "./learned.js";
import { button, empty, facts, runLink, searchBox, section, time } from "./parts.js";
import { refresh } from "./screen.js";
import { capital } from "./words.js";

const KINDS = { user: "About you", fact: "Facts", lesson: "Lessons", note: "Latest notes" };
const LIMITS = { quarantine: 200, user: 500, fact: 500, lesson: 200, note: 30 };
const TYPING_MS = 300;

async function everything() {
  const kinds = Object.entries(LIMITS).map(([kind, limit]) => get("memory", { kind, limit }));
  const [history, ...entries] = await Promise.all([get("memory/history", { limit: 15 }), ...kinds]);
  return { history, entries: entries.flat() };
}

const change = (what, body, done) => () => post(`memory/${what}`, body).then(() => done);
const source = (by) => (by.startsWith("run:") ? runLink(by.slice(4)) : by === "owner" ? "you" : by);

const described = (entry) => [
  h("p.text", entry.text),
  facts(
    ["From ", source(entry.source)],
    entry.on,
    entry.until && `until ${entry.until}`,
    entry.trigger && `for ${entry.trigger}`,
    entry.kind === "quarantine" && entry.reads_as_an_order && h("strong.bad", "reads as an instruction"),
  ),
];

const held = (entry) =>
  row(entry.id, described(entry),
    button("Accept", change("accept", { ids: [entry.id] }, "Remembered."), !entry.reads_as_an_order && "primary"),
    button("Drop", change("forget", { ids: [entry.id], only_quarantine: true }, "Dropped.")));

const known = (entry) =>
  row(entry.id + entry.file, described(entry), button("Forget", change("forget", { ids: [entry.id] }, "Forgotten."), "quiet"));

function past(made, _, all) {
  const isUndone = all.some((later) => later.what === `undo ${made.id}`);
  const lines = (sign, entries) =>
    entries.slice(0, 5).map((entry) => h("p.text.clamp", h("span.sign", sign), entry.text, " ", h("span.tag", entry.kind)));
  return row(made.id,
    [facts(h("strong", capital(made.what.split(" ")[0])), ["by ", source(made.by)], time(made.at), isUndone && "undone"),
      lines("−", made.removed), lines("+", made.added)],
    !isUndone && button("Undo", change("undo", { change: made.id }, "Undone."), "quiet"));
}

const pastRun = (run) =>
  row(run.id, [h("p.text.clamp", run.text), facts(runLink(run.id), run.on, run.trigger)]);

function matches(found) {
  const list = (title, wanted, line, ...more) => {
    const rows = found.filter((each) => wanted(each.kind)).map(line);
    return rows.length > 0 && section(title, null, h("ul.list", ...more, rows));
  };
  return [
    list("In memory", (kind) => kind in KINDS, known),
    list("In quarantine", (kind) => kind === "quarantine", held, { class: "needs" }),
    list("Past runs", (kind) => kind === "run", pastRun),
    !found.length && empty("learned", "Nothing matches", "Try other words."),
  ];
}

function listing({ history, entries }) {
  const of = (kind) => entries.filter((entry) => entry.kind === kind);
  return [
    of("quarantine").length > 0 && section("In quarantine", null,
      h("p.lede", "These came from outside text. No prompt includes one until you accept it."),
      h("ul.list.needs", of("quarantine").map(held))),
    Object.entries(KINDS).map(([kind, title]) => of(kind).length > 0 && section(title, null, h("ul.list", of(kind).map(known)))),
    !entries.length && empty("learned", "It remembers nothing yet", "Tell it something worth keeping, in ", h("a", { href: "#/chat" }, "chat"), "."),
    history.length > 0 && section("Latest changes", null, h("ul.list", history.map(past))),
  ];
}

export default function () {
  let words = "";
  let typing, last;

  function typed(text) {
    clearTimeout(typing);
    typing = setTimeout(() => {
      words = text.trim();
      refresh();
    }, TYPING_MS);
  }

  // A search may run a model, so it is repeated only for other words or a changed memory.
  async function search(words) {
    const [latest] = await get("memory/history", { limit: 1 });
    const key = `${latest?.id} ${words}`;
    if (last?.key !== key) last = { key, found: await get("memory/search", { words }) };
    return last;
  }

  return learnedPage("Memory", "What it knows about you and your world.", () => (words ? search(words) : everything()), (data) => [
    h(".filters", { role: "search" }, searchBox("", "Search memory and past runs", typed)),
    data.found ? matches(data.found) : listing(data),
  ]);
}
