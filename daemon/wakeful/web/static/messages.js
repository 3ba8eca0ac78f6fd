// What it has sent to the owner, and where each went.

import { get } from "../login/api.js";
import { h } from "./dom.js";
import { empty, facts, heading, messageText, runLink, state, time } from "./parts.js";
import { capital } from "./words.js";

const TONES = { alert: "failed", question: "waiting" };
const FATES = { sent: "sent to", pending: "on its way to", failed: "could not be sent to", dropped: "not sent to" };

const message = ({ id, run, kind, text, prose, created_at, channels }) =>
  h("li.item", { key: id },
    facts(
      state(TONES[kind], capital(kind)),
      time(created_at),
      run && runLink(run),
      ...Object.entries(channels).map(([channel, fate]) => `${FATES[fate] ?? fate} ${channel}`),
    ),
    messageText({ kind, text, prose }));

export default () => ({
  title: "Messages",
  load: () => get("messages", { limit: 100, prose: true }),
  view: (messages) => [
    heading("Messages", "The latest reports, questions and alerts."),
    messages.length
      ? h("ul.list", messages.map(message))
      : empty("chat", "Nothing has been sent", "Whatever it tells you, on any channel, is listed here."),
  ],
});
