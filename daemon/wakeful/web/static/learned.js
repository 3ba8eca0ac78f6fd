// What the pages of memory, skills, workflows and rules share.

import { h } from "./dom.js";
import { heading } from "./parts.js";

const TABS = ["Memory", "Skills", "Workflows", "Rules"];

export const learnedPage = (title, lede, load, view) => ({
  title,
  load,
  view: (data) => [
    heading("Learned"),
    h("nav.tabs", { "aria-label": "What it has learned" },
      TABS.map((tab) => h("a", { href: `#/${tab.toLowerCase()}`, "aria-current": tab === title && "page" }, tab))),
    h("p.lede", lede),
    view(data),
  ],
});

/** A row: what it is on the left, and its buttons on the right. */
export const row = (key, body, ...buttons) => h("li.row", { key }, h(".body", body), h(".actions", buttons));
