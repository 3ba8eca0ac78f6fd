// What it has sent to the owner, and where each went.

import { get } from "../login/api.js";
import { h } from "./dom.js";
import { empty, facts, heading, runLink, state, time, withCode } from "./parts.js";
import { capital } from "./words.js";

const TONES = { alert: "failed", question: "waiting" };
const FATES = { sent: "sent to", pending: "on its way to", failed: "could not be sent to", dropped: "not sent to" };

const message = ({ id, run, kind, text, created_at, channels }) =>
  h("li.item", { key: id },
    facts(
      state(TONES[kind], capital(kind)),
      time(created_at),
      run && runLink(run),
      ...Object.entries(channels).map(([channel, fate]) => `${FATES[fate] ?? fate} ${channel}`),
    ),
    h("p.text", kind === "alert" ? withCode(text) : text));

export default () => ({
  title: "Messages",
  load: () => get("messages", { limit: 100 }),
  view: (messages) => [
    heading("Messages", "The latest reports, questions and alerts."),
    messages.length
      ? h("ul.list", messages.map(message))
      : empty("chat", "Nothing has been sent", "Whatever it tells you, on any channel, is listed here."),
  ],
});
