// What a user or a workspace uses, against its caps.

import { h } from "./dom.js";
import { counted, dollars, duration, number, roundDollars } from "./format.js";
import { spendChart } from "./spend_chart.js";
import { bar, facts, panel, quiet } from "./widgets.js";

const measures = [
  { title: "GPUs", used: "gpus", cap: "gpus", format: number, formatCap: number, width: "wide" },
  {
    title: "Per hour",
    used: "usd_per_hour",
    cap: "usd_per_hour",
    format: dollars,
    formatCap: roundDollars,
    width: "wide",
  },
  {
    title: "This month",
    used: "usd_this_month",
    cap: "usd_per_month",
    format: dollars,
    formatCap: roundDollars,
  },
];

const whenSpent = {
  usual: "clusters are stopped, or deleted if they cannot be and their launch said so",
  stop: "clusters are stopped",
  down: "clusters are taken down",
  keep: "clusters keep running",
};

function gauge(budget, measure, emphasis = "span") {
  const used = budget[measure.used];
  const cap = budget.caps[measure.cap] ?? null;
  const amount = h(emphasis, measure.format(used));
  if (cap === null) return h("p", amount);
  const tone = used >= cap ? "bad" : used >= 0.8 * cap ? "warn" : "busy";
  return [h("p", amount, quiet(` of ${measure.formatCap(cap)}`)), bar([[tone, Math.min(used, cap)]], cap)];
}

/** For rows that have a `budget`. */
export const budgetColumns = measures.map((measure) => ({
  title: measure.title,
  class: ["gauge", measure.width],
  value: (row) => row.budget[measure.used],
  cell: (row) => gauge(row.budget, measure),
}));

export function budgetDetails(budget) {
  const {
    idle_minutes: idle,
    stopped_days: stopped,
    usd_per_month: monthly,
    when_spent: action,
  } = budget.caps;
  const card = (measure) =>
    h(
      "li.card",
      h("h3", measure.title),
      gauge(budget, measure, "strong.figure"),
      budget.caps[measure.cap] === null && h("p.quiet", "No cap"),
    );
  return [
    h("ul.cards", { "aria-label": "Budget" }, measures.map(card)),
    panel(
      "Spend",
      spendChart(budget),
      facts({
        "Once the month's cap is spent": monthly !== null && whenSpent[action ?? "usual"],
        "A cluster may be idle for": idle !== null && duration(60 * idle),
        "A cluster may stay stopped for": stopped !== null && counted(stopped, "day"),
      }),
    ),
  ];
}

/** The spend of all those rows together, which has no cap. */
export function totalSpend(rows) {
  const total = { caps: {}, usd_per_hour: 0, usd_by_day: {} };
  for (const { budget } of rows) {
    total.usd_per_hour += budget.usd_per_hour;
    for (const [day, usd] of Object.entries(budget.usd_by_day))
      total.usd_by_day[day] = (total.usd_by_day[day] ?? 0) + usd;
  }
  return rows.length === 1
    ? panel(`Spend of ${rows[0].name}`, spendChart(rows[0].budget))
    : panel("Spend of all", spendChart(total));
}
