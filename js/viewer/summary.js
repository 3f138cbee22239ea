// Says how far a variant is from off, and what TAG reported for it.

import { createReportLine, hasEffect, removeDuplicateReports } from "../reports/report_line.js";
import { createDiv } from "../shared/dom.js";
import { getNodeLabel } from "../shared/graph.js";
import { translate } from "../shared/i18n.js";

/** @import { Result } from "../compare/comparison.js" */
/** @import { Change } from "./metrics.js" */

// Each word applies below its bound, to the largest of the change's three relative figures.
const SIZE_BOUNDS = { slight: 0.02, subtle: 0.1, clear: 0.3, strong: 0.7, extreme: Infinity };
const MAX_ADDED_CLIPPING = 0.01;
// The edge of a black or white background moves with any change, so the limit grows with off's own clipping.
const MAX_CLIPPING_RATIO = 1.25;

/** @param {number} fraction */
const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;

/** @param {number} fraction */
const formatSignedPercent = (fraction) => (fraction < 0 ? "" : "+") + formatPercent(fraction);

/** @param {Change} change */
export const addsClipping = ({ clipped, offClipped }) => clipped > MAX_CLIPPING_RATIO * offClipped + MAX_ADDED_CLIPPING;

/** @param {Change} change */
export function describeSize({ detail = 0, contrast = 0, distance }) {
  if (distance === 0) return translate("size.none");
  const size = Math.max(Math.abs(detail), Math.abs(contrast), distance);
  const [word] = Object.entries(SIZE_BOUNDS).find(([, bound]) => size < bound) ?? ["extreme"];
  return translate(`size.${word}`);
}

/**
 * @param {string} label
 * @param {Change} change
 */
export function createChangeLine(label, change) {
  const figures = /** @type {const} */ (["detail", "contrast"]).flatMap((name) => {
    const value = change[name];
    return value === undefined ? [] : translate(`viewer.${name}`, { percent: formatSignedPercent(value) });
  });
  const sentence = translate("viewer.change", { label, size: describeSize(change) });
  const line = createDiv("tag-change", [sentence, ...figures].join(" "));
  if (addsClipping(change)) {
    const values = { percent: formatPercent(change.clipped), off: formatPercent(change.offClipped) };
    line.append(createDiv("tag-warning", `⚠ ${translate("viewer.clipping", values)}`));
  }
  return line;
}

/** @param {Result} result */
export function createReportLines({ reports, reportError }) {
  if (reportError) return [createDiv("", translate("status.unavailable", { error: reportError }))];
  if (!reports.length) return [createDiv("", translate("viewer.no_report"))];
  return removeDuplicateReports(reports).map((report) => createReportLine(report, getNodeLabel(report.sampler)));
}

/**
 * Return why `result` equals the one that it is compared with.
 * @param {Result} result
 */
export function createIdenticalMessage(result) {
  const reasons = result.reports.some(hasEffect)
    ? [createDiv("", translate("viewer.too_small"))]
    : createReportLines(result);
  return [createDiv("tag-heading", translate("viewer.identical")), ...reasons];
}
