// The panel that shows what a TAG node did in its tab's last job, and whether that is still current.

import { createCompareButton, isComparable } from "../compare/dialog.js";
import { createDiv } from "../shared/dom.js";
import { findNode, getNodeKey, getNodeLabel } from "../shared/graph.js";
import { translate } from "../shared/i18n.js";
import { getLastJob, handleAfterQueued, handleBeforeQueued } from "../reports/jobs.js";
import { addPanel } from "./panel.js";
import { createBarChart, createReportLine, hasEffect, removeDuplicateReports } from "../reports/report_line.js";
import { hasGraphChanged } from "../reports/snapshot.js";

/** @import { Job, Report } from "../reports/jobs.js" */

const MAX_LINE_COUNT = 8;

/**
 * @param {Job} job
 * @param {Report[]} reports
 */
function getStatus(job, reports) {
  if (job.state === "stopped") return "stopped";
  const targetIds = reports.flatMap((report) => [report.node, report.sampler]);
  if (reports.length && hasGraphChanged(job.snapshots, job.prompt, targetIds)) return "stale";
  if (job.state === "running") return "running";
  if (reports.length) return "current";
  return job.complete ? "unused" : "unknown";
}

/** @param {GraphNode} node */
function getState(node) {
  const job = getLastJob();
  if (!job?.snapshots.queued.has(getNodeKey(node))) return { status: "new", lines: [] };
  const reports = removeDuplicateReports(job.reports.filter((report) => findNode(report.node) === node));
  const lines = reports.map((report) => {
    // A Sweep has one report for each of its values.
    const prefix = node.comfyClass === "TAGSweep" ? `${report.settings} · ` : "";
    return { report, source: prefix + getNodeLabel(report.sampler) };
  });
  return { status: getStatus(job, reports), lines };
}

/**
 * @param {ReturnType<typeof getState>} state
 * @param {GraphNode} node
 */
function render({ status, lines }, node) {
  const elements = lines.slice(0, MAX_LINE_COUNT).map(({ report, source }) => {
    const line = createReportLine(report, source);
    if (hasEffect(report)) line.append(createBarChart(report.changes));
    return line;
  });
  const omittedCount = lines.length - elements.length;
  if (omittedCount) elements.push(createDiv("tag-note", translate("report.omitted", { count: omittedCount })));
  if (lines.some(({ report }) => hasEffect(report))) elements.push(createDiv("tag-note", translate("report.legend")));
  for (const element of elements) element.classList.toggle("tag-stale", status === "stale");
  if (status !== "current") elements.unshift(createDiv("", translate(`status.${status}`)));
  return isComparable(node) ? [createCompareButton(node), ...elements] : elements;
}

/** @param {GraphNode} node */
export function addReportPanel(node) {
  const widget = addPanel(node, { name: "report", minHeight: 130, getState, render });
  widget.beforeQueued = handleBeforeQueued;
  widget.afterQueued = handleAfterQueued;
}
