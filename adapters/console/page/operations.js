// The operator's page: usage, unfinished work, suspensions and the audit trail.

/** @import { Stage } from "./api.js" */
import { request } from "./api.js";
import { chart } from "./chart.js";
import { action, byId, complain, exact, make, scrollable, typed } from "./dom.js";
import { STAGES, when } from "./words.js";

/**
 * @typedef {{key: string, turns: number, input_tokens: number, output_tokens: number,
 *   cost: number}} Sum
 * @typedef {{subject: string, actor?: string | null}} Owned
 * @typedef {Owned & {id: string, agent: string, state: Stage, started_at: string}} Work
 * @typedef {{subject: string, by: string, at: string}} Suspension
 * @typedef {Owned & {at: string, action: string, outcome: string, by: string | null,
 *   by_actor: string | null, agent?: string, tool?: string | null}} Entry
 * @typedef {Node | string | null} Cell
 */

const REFRESH_MS = 5000;
const DAY_MS = 86_400_000;
const PAGE = 25;

const whole = new Intl.NumberFormat().format;
const money = new Intl.NumberFormat([], { minimumFractionDigits: 2, maximumFractionDigits: 4 })
  .format;

/** @type {Record<string, {of: (sum: Sum) => number, format: (value: number) => string}>} */
const MEASURES = {
  tokens: { of: (sum) => sum.input_tokens + sum.output_tokens, format: whole },
  cost: { of: (sum) => sum.cost, format: money },
  turns: { of: (sum) => sum.turns, format: whole },
};

/** How many rows each table is to show, and what it was last drawn from. */
const tables = new Map(
  ["usage", "work", "suspensions", "audit"].map((name) => [name, { rows: PAGE, drawnFrom: "" }]),
);
/** @type {number | undefined} */
let refreshing;
let usageRequests = 0;

/** @param {boolean} isShown */
export function showOperations(isShown) {
  byId("to-operations").ariaCurrent = isShown ? "page" : null;
  if (byId("operations").hidden !== isShown) return;
  byId("operations").hidden = !isShown;
  clearInterval(refreshing);
  if (!isShown) return;
  Promise.all([showUsage(), showFacts()]).catch(complain);
  const isSeen = () => !(document.hidden || !byId("entrance").hidden);
  refreshing = setInterval(() => isSeen() && showFacts().catch(complain), REFRESH_MS);
}

/** @template Item @param {string} path @param {object} query @param {number} most @returns {Promise<Item[]>} */
async function list(path, query, most) {
  const items = [];
  for (let cursor = ""; cursor !== null && items.length < most; ) {
    const limit = String(Math.min(1000, most - items.length));
    const search = new URLSearchParams({ ...query, cursor, limit });
    const page = await (await request("GET", `admin/${path}?${search}`)).json();
    items.push(...page.items);
    cursor = page.next;
  }
  return items;
}

async function showUsage() {
  const [count, name, by] = ["usage-days", "usage-measure", "usage-by"].map(
    (id) => typed(id, HTMLSelectElement).value,
  );
  const days = Array.from({ length: Number(count) }, (_, ago) =>
    new Date(Date.now() - ago * DAY_MS).toISOString().slice(0, 10),
  ).reverse();
  const asked = ++usageRequests;
  /** @type {Sum[][]} */
  const [daily = [], sums = []] = await Promise.all(
    ["day", by].map((by) => list("usage", { by, from: days[0] }, Infinity)),
  );
  const measure = MEASURES[name ?? ""];
  if (asked !== usageRequests || !measure) return;

  const totals = Object.entries(MEASURES).map(([name, { of, format }]) => {
    const total = daily.reduce((total, sum) => total + of(sum), 0);
    return make("div", "", make("dt", "meta", name), make("dd", "", format(total)));
  });
  byId("usage-totals").replaceChildren(...totals);
  const values = new Map(daily.map((sum) => [sum.key, measure.of(sum)]));
  const bars = days.map((day) => ({ day, value: values.get(day) ?? 0 }));
  byId("usage-chart").replaceChildren(...chart(name ?? "", bars, measure.format));
  if (by !== "day") sums.sort((one, other) => measure.of(other) - measure.of(one));
  table("usage", sums, ["Name", "Turns", "Input tokens", "Output tokens", "Cost"], (sum) => [
    exact(sum.key),
    ...[sum.turns, sum.input_tokens, sum.output_tokens].map((count) => whole(count)),
    money(sum.cost),
  ]);
}

async function showFacts() {
  const wanted = (/** @type {string} */ name) => (tables.get(name)?.rows ?? PAGE) + 1;
  /** @type {[Work[], Suspension[], Entry[]]} */
  const [work, suspensions, entries] = await Promise.all([
    list("tasks", {}, wanted("work")),
    list("suspensions", {}, wanted("suspensions")),
    list("audit", {}, wanted("audit")),
  ]);
  table("work", work, ["Whose", "Agent", "State", "Started", ""], (task) => [
    owner(task),
    task.agent,
    make("span", `stage ${task.state}`, STAGES[task.state]),
    when(task.started_at),
    action("Cancel", "", () => change("POST", `tasks/${task.id}/cancel`)),
  ]);
  table("suspensions", suspensions, ["Who", "By", "Since", ""], ({ subject, by, at }) => [
    exact(subject),
    exact(by),
    when(at),
    action("Reinstate", "", () => change("DELETE", `suspensions/${encodeURIComponent(subject)}`)),
  ]);
  table("audit", entries, ["When", "What", "Whose", "By", "Agent", "Tool"], (entry) => [
    new Date(entry.at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    entry.outcome,
    owner(entry),
    entry.by === null ? null : owner({ subject: entry.by, actor: entry.by_actor }),
    entry.agent ?? null,
    entry.tool ? exact(entry.tool) : null,
  ]);
}

/** @param {string} method @param {string} path */
async function change(method, path) {
  await request(method, `admin/${path}`);
  await showFacts();
}

/** @param {Owned} owned */
function owner({ subject, actor }) {
  const acting = actor ? make("span", "who actor", exact(actor)) : null;
  return make("span", "", exact(subject), acting && " ", acting);
}

/**
 * Draws a table, unless it is as it was, so that her focus and selection stay.
 * @template Item @param {string} name @param {Item[]} items @param {string[]} headings
 * @param {(item: Item) => Cell[]} cells
 */
function table(name, items, headings, cells) {
  const [state, place] = [tables.get(name), byId(`${name}-table`)];
  const drawnFrom = JSON.stringify([items, state?.rows]);
  if (!state || state.drawnFrom === drawnFrom) return;
  state.drawnFrom = drawnFrom;
  if (place.contains(document.activeElement)) byId(`${name}-title`).focus();
  if (items.length === 0) return place.replaceChildren(make("p", "soft", "None."));
  const head = make("tr", "", ...headings.map((text) => make(text ? "th" : "td", "", text)));
  const rows = items
    .slice(0, state.rows)
    .map((item) => make("tr", "", ...cells(item).map((cell) => make("td", "", cell))));
  const more = action("Show more", "quiet", () => {
    state.rows *= 4;
    return name === "usage" ? showUsage() : showFacts();
  });
  const all = make("table", "", make("thead", "", head), make("tbody", "", ...rows));
  place.replaceChildren(scrollable(make("div", "table", all)));
  if (items.length > state.rows) place.append(more);
}

for (const select of byId("operations").querySelectorAll("select")) {
  select.addEventListener("change", () => showUsage().catch(complain));
}
byId("suspend").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = typed("suspend-subject", HTMLInputElement);
  change("PUT", `suspensions/${encodeURIComponent(field.value.trim())}`)
    .then(() => field.form?.reset())
    .catch(complain);
});
