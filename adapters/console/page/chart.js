// A bar for each day.

import { make } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

/**
 * @param {string} measure @param {{day: string, value: number}[]} days Oldest first.
 * @param {(value: number) => string} format
 * @returns {Node[]}
 */
export function chart(measure, days, format) {
  const most = Math.max(...days.map(({ value }) => value));
  const [first, last] = [days[0]?.day ?? "", days.at(-1)?.day ?? ""];
  const bars = days.map(({ day, value }, index) => {
    // A day with any use stays visible beside a busy one.
    const height = value > 0 ? Math.max(1, (100 * value) / most) : 0;
    const bar = shape("rect", { x: index + 0.12, y: 100 - height, width: 0.76, height });
    bar.appendChild(shape("title", {})).append(`${day}: ${format(value)}`);
    return bar;
  });
  const plot = shape("svg", {
    viewBox: `0 0 ${days.length} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${measure} for each day from ${first} to ${last}, at most ${format(most)}`,
  });
  plot.append(...bars);
  return [
    make("div", "scale meta", make("span", "", format(most)), make("span", "", format(0))),
    plot,
    make("div", "days meta", make("span", "", first), make("span", "", `${last} (UTC)`)),
  ];
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes) {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}
