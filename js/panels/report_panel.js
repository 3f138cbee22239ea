// The panel that shows what a TAG node did in its tab's last job, and whether that is still current.

import { isComparable } from "../compare/branches.js";
import { createCompareButton } from "../compare/dialog.js";
import { getLastJob, handleAfterQueued, handleBeforeQueued } from "../reports/jobs.js";
import { createBarChart, createReportLine, hasEffect, removeDuplicateReports } from "../reports/report_line.js";
import { dependsOnChange, listChangedNodeKeys } from "../reports/snapshot.js";
import { createDiv } from "../shared/dom.js";
import { findNode, getNodeKey, getNodeLabel } from "../shared/graph.js";
import { translate, translateInputName } from "../shared/i18n.js";
import { addPanel } from "./panel.js";
import { isSweepEtaUsed, setSweepEtaEnabled } from "./sweep_eta.js";

/** @import { Job, Report } from "../reports/jobs.js" */

const MAX_LINE_COUNT = 8;
/** @type {WeakMap<object, string[]>} A snapshot reads the whole graph, so the panels of one poll share its result. */
const changedKeysByTick = new WeakMap();

/**
 * @param {Job} job
 * @param {Report[]} reports
 * @param {object} tick
 */
function isStale(job, reports, tick) {
  const changedKeys = changedKeysByTick.get(tick) ?? listChangedNodeKeys(job.snapshots);
  changedKeysByTick.set(tick, changedKeys);
  const targetIds = reports.flatMap((report) => [report.node, report.sampler]);
  return dependsOnChange(changedKeys, job.prompt, targetIds);
}

/**
 * @param {Job} job
 * @param {Report[]} reports
 * @param {object} tick
 */
function getStatus(job, reports, tick) {
  if (job.state === "stopped" || job.state === "unavailable") return job.state;
  if (reports.length && isStale(job, reports, tick)) return "stale";
  if (job.state === "running") return "running";
  if (reports.length) return "current";
  return job.complete ? "unused" : "unknown";
}

/**
 * A Sweep has one report for each of its values. That of its off tile is omitted, since off is intended there.
 * @param {Report[]} reports
 */
function listSweepLines(reports) {
  const onReports = reports.filter((report) => report.cause !== "off");
  return (onReports.length ? onReports : reports).map((report) => {
    const settings = report.settings.replace(/\w+/g, translateInputName);
    return { report, source: `${settings} · ${getNodeLabel(report.sampler)}` };
  });
}

/**
 * @param {GraphNode} node
 * @param {object} tick
 */
function getState(node, tick) {
  const isSweep = node.comfyClass === "TAGSweep";
  const isEtaUsed = isSweep ? isSweepEtaUsed(node) : undefined;
  const job = getLastJob();
  if (!job?.snapshots.queued.has(getNodeKey(node))) return { status: "new", lines: [], isEtaUsed };
  const reports = removeDuplicateReports(job.reports.filter((report) => findNode(report.node) === node));
  const lines = isSweep
    ? listSweepLines(reports)
    : reports.map((report) => ({ report, source: getNodeLabel(report.sampler) }));
  return { status: getStatus(job, reports, tick), error: job.error, lines, isEtaUsed };
}

/**
 * @param {ReturnType<typeof getState>} state
 * @param {GraphNode} node
 */
function render({ status, error = "", lines, isEtaUsed }, node) {
  if (isEtaUsed !== undefined) setSweepEtaEnabled(node, isEtaUsed);
  const elements = lines.slice(0, MAX_LINE_COUNT).map(({ report, source }) => {
    const line = createReportLine(report, source);
    if (hasEffect(report)) line.append(createBarChart(report.changes));
    return line;
  });
  const omittedCount = lines.length - elements.length;
  if (omittedCount) elements.push(createDiv("tag-note", translate("report.omitted", { count: omittedCount })));
  if (lines.some(({ report }) => hasEffect(report))) elements.push(createDiv("tag-note", translate("report.legend")));
  for (const element of elements) element.classList.toggle("tag-stale", status === "stale");
  if (status !== "current")
    elements.unshift(createDiv(`tag-status-${status}`, translate(`status.${status}`, { error })));
  return isComparable(node) ? [createCompareButton(node), ...elements] : elements;
}

/** @param {GraphNode} node */
export function addReportPanel(node) {
  const widget = addPanel(node, { name: "report", minHeight: 130, getState, render });
  widget.beforeQueued = handleBeforeQueued;
  widget.afterQueued = handleAfterQueued;
}
