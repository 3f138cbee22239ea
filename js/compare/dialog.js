// The "Compare off and on" action and its dialog.

import { app } from "../../../scripts/app.js";
import { readVariant, runComparisonJob } from "./job.js";
import {
  OFF_INPUTS,
  createComparisonPrompt,
  findComparableIds,
  isSwitchedOff,
  listSeeds,
  restoreSeeds,
} from "./branches.js";
import { createViewer } from "../viewer/viewer.js";
import { createButton, createDiv, createElement } from "../shared/dom.js";
import { findNode, getNodeLabel } from "../shared/graph.js";
import { translate } from "../shared/i18n.js";
import { fetchJobStatus, getLastJob } from "../reports/jobs.js";
import { collectUpstreamIds } from "../shared/prompt.js";
import { createReportLine, removeDuplicateReports } from "../reports/report_line.js";
import { listAdvancedSeeds } from "../reports/snapshot.js";

/** @import { Variants } from "../viewer/viewer.js" */
/** @import { Report } from "../reports/jobs.js" */
/** @typedef {{ label: string, variants: Variants, reports: Report[], seeds: number[] }} ComparisonResult */
/** @typedef {ReturnType<typeof openDialog>} Dialog */

/** @param {GraphNode} node */
export const isComparable = (node) => Object.hasOwn(OFF_INPUTS, node.comfyClass ?? "");

function openDialog() {
  const title = translate("compare.title");
  const content = createElement("div", { className: "tag-content", tabIndex: -1 });
  const closeButton = createButton(translate("compare.close"), () => element.close());
  const header = createDiv("tag-row", createElement("h2", {}, title), closeButton);
  const element = createElement("dialog", { className: "tag-dialog", ariaLabel: title }, header, content);
  const abortController = new AbortController();
  element.onclose = () => {
    abortController.abort();
    element.remove();
  };
  // The frontend's shortcuts, such as Delete, would edit the graph behind the dialog.
  element.onkeydown = (event) => event.stopPropagation();
  document.body.append(element);
  element.showModal();
  return { content, closeButton, signal: abortController.signal };
}

/**
 * Return the ids of the nodes to switch off. If there are other TAG nodes, the user chooses.
 * @param {GraphNode} node
 * @param {Prompt} prompt
 * @param {Dialog} dialog
 * @returns {Promise<string[]>}
 */
async function chooseTagIds(node, prompt, { content }) {
  if (!Object.keys(prompt).some((id) => findNode(id) === node)) throw new Error(translate("compare.inactive"));
  const comparableIds = findComparableIds(prompt);
  // A node in a subgraph has one id for each instance of that subgraph.
  const ownIds = comparableIds.filter((id) => findNode(id) === node);
  if (!ownIds.length) throw new Error(translate("compare.no_result"));
  if (ownIds.length === comparableIds.length) return ownIds;

  const count = comparableIds.length;
  return new Promise((resolve) => {
    const allButton = createButton(translate("compare.all_nodes", { count }), () => resolve(comparableIds));
    const ownButton = createButton(translate("compare.this_node"), () => resolve(ownIds));
    content.replaceChildren(
      createDiv("", translate("compare.choose", { count })),
      createDiv("tag-row", allButton, ownButton),
    );
  });
}

/**
 * @param {GraphNode} node
 * @param {Dialog} dialog
 * @returns {Promise<ComparisonResult[]>}
 */
async function runComparison(node, dialog) {
  const { output: prompt, workflow } = await app.graphToPrompt();
  const lastJob = getLastJob();
  if (lastJob) restoreSeeds(prompt, lastJob.prompt, listAdvancedSeeds(lastJob.snapshots));
  const tagIds = await chooseTagIds(node, prompt, dialog);
  if (tagIds.every((id) => isSwitchedOff(prompt[id]))) throw new Error(translate("compare.already_off"));

  const comparison = createComparisonPrompt(prompt, tagIds);
  /** @param {string} state */
  const showState = (state) =>
    dialog.content.replaceChildren(translate(`compare.${state}`), createElement("progress", {}));
  dialog.closeButton.textContent = translate("compare.cancel");
  showState("queued");
  // A focused button may just have been removed, which would send key events to the frontend.
  dialog.content.focus();
  const { promptId, outputs } = await runComparisonJob(comparison, workflow, dialog.signal, showState);
  const { reports } = await fetchJobStatus(promptId);

  return comparison.outputs.map(({ nodeId, off, on }) => {
    const upstreamIds = collectUpstreamIds(prompt, [nodeId]);
    return {
      label: getNodeLabel(nodeId),
      variants: { off: readVariant(outputs, off), on: readVariant(outputs, on) },
      reports: reports.filter((report) => tagIds.includes(report.node) && upstreamIds.has(report.sampler)),
      seeds: listSeeds(prompt, nodeId),
    };
  });
}

/** @param {ComparisonResult} result */
function renderResult({ variants, reports, seeds }) {
  const lines = removeDuplicateReports(reports).map((report) => createReportLine(report, getNodeLabel(report.sampler)));
  if (!lines.length) lines.push(createDiv("", translate("compare.no_report")));
  if (seeds.length) lines.push(createDiv("tag-note tag-seed", translate("compare.seed", { seeds: seeds.join(", ") })));
  return [createViewer(variants), createDiv("tag-summary", ...lines)];
}

/**
 * @param {ComparisonResult[]} results
 * @param {Dialog} dialog
 */
function showResults(results, { content, closeButton }) {
  const select = createElement(
    "select",
    { ariaLabel: translate("compare.result") },
    ...results.map(({ label }) => new Option(label)),
  );
  const showSelectedResult = () => content.replaceChildren(...renderResult(results[select.selectedIndex]));
  select.onchange = showSelectedResult;
  if (results.length > 1) closeButton.before(select);
  showSelectedResult();
}

/** @param {GraphNode} node */
export async function openComparison(node) {
  const dialog = openDialog();
  try {
    showResults(await runComparison(node, dialog), dialog);
  } catch (error) {
    dialog.content.replaceChildren(createDiv("tag-warning", error instanceof Error ? error.message : String(error)));
  }
  dialog.closeButton.textContent = translate("compare.close");
}

/** @param {GraphNode} node */
export function createCompareButton(node) {
  const button = createButton(translate("compare.title"), () => openComparison(node));
  // Otherwise a Vue node captures the pointer to start a drag, and the button gets no click.
  button.onpointerdown = (event) => event.stopPropagation();
  return button;
}
