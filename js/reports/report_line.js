// Renders one report: what a TAG node did in one sampler.

import { createAxisLabels, createChart, createDiv, createSvgElement } from "../shared/dom.js";
import { translate } from "../shared/i18n.js";

/** @import { Report } from "./jobs.js" */

const DECADE_COUNT = 4;
const MIN_BAR_HEIGHT = 0.04;

/** @param {Report} report */
export const hasEffect = (report) => report.changes.some((change) => change !== null);

/**
 * The logarithmic scale is fixed, so that bars from different runs are comparable.
 * @param {(number | null)[]} changes
 */
export function createBarChart(changes) {
  const gridLines = [0, 0.5, 1].map((y) =>
    createSvgElement("path", { d: `M0,${y} H${changes.length}`, opacity: y === 1 ? 0.7 : 0.15 }),
  );
  const bars = changes.flatMap((change, index) => {
    if (change === null) return [];
    const height = Math.min(Math.max(1 + Math.log10(change) / DECADE_COUNT, MIN_BAR_HEIGHT), 1);
    return createSvgElement("rect", { x: index + 0.1, y: 1 - height, width: 0.8, height, class: "tag-bar" });
  });
  const axisLabels = createAxisLabels("y", ["100%", "1%", "0.01%"]);
  return createDiv("tag-bar-chart", axisLabels, createChart(changes.length, [...gridLines, ...bars]));
}

/**
 * @param {Report["effects"][number]} effect
 * @param {Report} report
 */
function describeEffect({ effect, first, last, count }, report) {
  const unit = report.unit === "steps" ? "steps" : "calls";
  const isContiguous = count === last - first + 1;
  const form = count === 1 ? "single" : isContiguous ? "contiguous" : "scattered";
  const range = translate(`range.${unit}.${form}`, { first, last, count, total: report.changes.length });
  return translate(`effect.${effect}`, { range });
}

/**
 * Return sentences in plain words, most important first.
 * @param {Report} report
 */
function describeReport(report) {
  if (report.cause) {
    const values = Object.entries(report.cause_values).map(([name, value]) => [name, Number(value.toFixed(3))]);
    const cause = translate(`cause.${report.cause}`, Object.fromEntries(values));
    const sentence = translate("report.unchanged", { cause });
    return [report.warning ? `⚠ ${sentence}` : sentence, translate(`remedy.${report.cause}`)];
  }
  const effects = report.effects.map((effect) => describeEffect(effect, report));
  const remarks = report.remarks.flatMap(({ cause, count }) => [
    translate("report.remark", { cause: translate(`cause.${cause}`), count, total: report.changes.length }),
    translate(`remedy.${cause}`),
  ]);
  return [...effects, ...remarks];
}

/**
 * @param {Report} report
 * @param {string} source The name of the sampler, or of the value within a Sweep, that the report is about.
 */
export function createReportLine(report, source) {
  const sentences = describeReport(report).map((sentence) => createDiv("", sentence));
  return createDiv(report.warning ? "tag-line tag-warning" : "tag-line", ...sentences, createDiv("tag-note", source));
}

/**
 * The iterations of a loop may give identical reports.
 * @param {Report[]} reports
 */
export function removeDuplicateReports(reports) {
  return [...new Map(reports.map((report) => [`${report.sampler} ${report.text}`, report])).values()];
}
