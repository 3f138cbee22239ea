// Records the values that "control after generate" leaves on the canvas, which tells them from values that were typed.
//
// Every workflow is recorded, since TAG may be added after its run. The records are stored, to survive a reload.

import { api } from "../../../scripts/api.js";
import { findSourceWidget, getActiveTab, getRootGraph, listNodes } from "../shared/graph.js";

const STORAGE_KEY = "TAG.advancedValues";
const MAX_WORKFLOW_COUNT = 50;
/** @type {WeakMap<object, { workflowId: string, values: Prompt }>} Tabs can share a workflow id. */
const recordsByTab = new WeakMap();

/** @param {Widget | undefined} widget */
const isControlled = (widget) => /^(increment|decrement|randomize)/.test(`${widget?.linkedWidgets?.[0]?.value}`);

/** Return a prompt that has only the controlled inputs. */
function readControlledValues() {
  /** @type {Prompt} */
  const values = {};
  for (const { id, node } of listNodes()) {
    for (const widget of node.widgets ?? []) {
      const source = findSourceWidget(id, widget.name);
      // A subgraph node's widget follows the control of the inner widget that it supplies.
      const controlledWidget = source?.node.subgraph ? widget : source?.widget;
      if (!node.comfyClass || !isControlled(controlledWidget)) continue;
      values[id] ??= { class_type: node.comfyClass, inputs: {} };
      values[id].inputs[widget.name] = source?.widget.value;
    }
  }
  return values;
}

/** @returns {{ workflowId: string, values: Prompt }[]} The newest record is first. */
const loadRecords = () => JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]");

function recordValues() {
  const record = { workflowId: getRootGraph().id, values: readControlledValues() };
  recordsByTab.set(getActiveTab(), record);
  const otherRecords = loadRecords().filter(({ workflowId }) => workflowId !== record.workflowId);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify([record, ...otherRecords].slice(0, MAX_WORKFLOW_COUNT)));
  } catch (error) {
    console.warn("TAG could not store the seeds. After a reload, Compare will use those on the canvas.", error);
  }
}

/** Return the controlled inputs as the last queueing left them, or undefined if this workflow was never queued. */
export function getAdvancedValues() {
  const records = [recordsByTab.get(getActiveTab()), ...loadRecords()];
  return records.find((record) => record?.workflowId === getRootGraph().id)?.values;
}

export function startRecordingAdvancedValues() {
  api.addEventListener("promptQueued", recordValues);
}
