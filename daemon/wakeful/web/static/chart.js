// What each of the last days has cost, as bars.

import { h } from "./dom.js";
import { day, dollars } from "./words.js";

export function chart(days, cap) {
  const highest = Math.max(...days.map((each) => each.usd));
  const showsCap = highest > cap / 2 && cap > 0; // or the bars would be too flat to compare
  const top = showsCap ? Math.max(cap, highest) : highest;
  const bar = (each) => {
    const label = `${day(each.day)}: ${dollars(each.usd)}`;
    return h("li", { "--share": top && each.usd / top, "data-label": label, "aria-label": label });
  };
  const rule = showsCap ? `cap ${dollars(cap)}` : dollars(highest);
  return h("figure.chart",
    h(".plot",
      top > 0 && h("span.rule", { "--share": showsCap ? cap / top : 1 }, rule),
      !top && h("span.none", "Nothing has been spent"),
      h("ol", { "aria-label": "Cost by day" }, days.map(bar))),
    h("figcaption", h("span", day(days[0].day)), h("span", "Today")));
}
