// What wakes it: triggers and schedules, what is coming, and what was ignored.

import { get, path, post, remove } from "../login/api.js";
import { h } from "./dom.js";
import { button, empty, facts, heading, runLink, section, state, time, withCode } from "./parts.js";
import { act, redraw } from "./screen.js";
import { count, minute, number } from "./words.js";

export default function () {
  let firing; // the trigger whose form is open

  function fire(name) {
    const send = async (form) => {
      const { status } = await post(path`triggers/${name}/fire`, { payload: read(form.elements.payload.value) });
      firing = null;
      return `The event was ${status}.`;
    };
    const hint = "The payload, as JSON or text. It may be empty.";
    return h("form.field", { onsubmit: act(send) },
      h("textarea", { name: "payload", rows: 2, placeholder: hint, "aria-label": "Payload" }),
      h("button.primary", "Fire"));
  }

  function toggle(name, card) {
    redraw((firing = firing === name ? null : name));
    card.querySelector("textarea")?.focus();
  }

  function card(trigger) {
    const { name, type, paused, last_run: last, backlog } = trigger;
    const isOwners = !["schedule", "ended"].includes(type);
    const onclick = (event) => toggle(name, event.target.closest("li"));
    return h("li.item", { key: name },
      h("header",
        h("h3", state(trigger.state, name), type !== "schedule" && h("span.tag", type), paused && h("span.tag.warm", "paused")),
        h(".actions",
          isOwners && h("button", { onclick, "aria-expanded": `${firing === name}` }, "Fire now"),
          h("button", { onclick: act(() => post(path`triggers/${name}/${paused ? "resume" : "pause"}`)) },
            paused ? "Resume" : "Pause"),
          !isOwners && name.startsWith("schedule:") && button("Cancel", () => cancel(name)))),
      h("p.text.clamp", trigger.task),
      trigger.trouble && h("p.callout.bad.text", withCode(trigger.trouble)),
      facts(
        last ? runLink(last.id, ["Last ran ", time(last.created_at)]) : "Has not run yet",
        backlog > 0 && h("strong", `${count(backlog, "event")} waiting`),
      ),
      trigger.next.length > 0 && facts(`Next: ${minute(trigger.next[0])}`, ...trigger.next.slice(1).map(minute)),
      firing === name && fire(name),
      trigger.ignored.length > 0 && ignored(trigger.ignored));
  }

  const list = (triggers, otherwise) => (triggers.length ? h("ul.list", triggers.map(card)) : otherwise);
  const isMade = (trigger) => trigger.name.startsWith("schedule:");
  return {
    title: "Triggers",
    load: () => get("triggers"),
    view: (all) => [
      heading("Triggers", "What wakes it. One that is paused keeps its events until you resume it."),
      list(all.filter((each) => !isMade(each)),
        empty("triggers", "No triggers yet", "Add one to ", h("code", "wakeful.toml"), ", then run ", h("code", "wakeful reload"), ".")),
      section("Schedules made in chat", null, list(all.filter(isMade),
        empty("chat", "Nothing is scheduled", "Try “Remind me on Friday at 9 to water the plants.”"))),
    ],
  };
}

/** What only looks like JSON is sent as text, as a webhook's would be. */
function read(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text.trim() || null;
  }
}

async function cancel(name) {
  if (!confirm("Cancel this schedule for good?")) return;
  await remove(path`schedules/${name}`);
  return "Cancelled.";
}

const ignored = (misses) =>
  h("details",
    h("summary", "Why recent events were ignored"),
    h("ul.misses", misses.map((miss) =>
      h("li",
        facts(time(miss.at), miss.count > 1 && `${number(miss.count)} times`),
        h("p", miss.why),
        miss.event && h("pre", miss.event)))));
