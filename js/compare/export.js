// Makes the file of one variant's image, with a workflow and a prompt that make that image again.

import { findInputLink, findNode, findSourceWidget, findWidget, getRootGraph } from "../shared/graph.js";
import { HttpError } from "../shared/http.js";
import { isScalar, listInputs } from "../shared/prompt.js";
import { replaceTextChunks } from "./png.js";

/** @import { Overrides } from "./branches.js" */

/**
 * @param {Workflow} workflow
 * @param {{ graphId: string, linkId: number }} link
 */
function removeLink(workflow, { graphId, linkId }) {
  const graph = workflow.definitions?.subgraphs?.find(({ id }) => id === graphId) ?? workflow;
  const isOtherLink = (/** @type {number} */ id) => id !== linkId;
  graph.links = graph.links.filter((link) => isOtherLink(Array.isArray(link) ? link[0] : link.id));
  for (const input of graph.inputs ?? []) input.linkIds &&= input.linkIds.filter(isOtherLink);
  for (const node of graph.nodes) {
    for (const output of node.outputs ?? []) output.links &&= output.links.filter(isOtherLink);
    for (const input of node.inputs ?? []) if (input.link === linkId) input.link = null;
  }
}

/**
 * Return the workflow with `values` in its widgets.
 *
 * Only the frontend knows where it stores a widget's value, so the widgets hold `values` while it serializes them.
 * @param {Map<Widget, unknown>} values
 * @returns {Workflow}
 */
function serializeWithValues(values) {
  const originalValues = new Map([...values.keys()].map((widget) => [widget, widget.value]));
  try {
    for (const [widget, value] of values) widget.value = value;
    return JSON.parse(JSON.stringify(getRootGraph().serialize()));
  } finally {
    for (const [widget, value] of originalValues) widget.value = value;
  }
}

/**
 * Return the workflow on the canvas, changed so that it gives `prompt`.
 * @param {Prompt} prompt
 * @param {Overrides} overrides The inputs of `prompt` that may replace a link.
 */
function createWorkflow(prompt, overrides) {
  const values = new Map();
  const removedLinks = [];
  for (const { id, name, value } of listInputs(prompt)) {
    const node = findNode(id);
    if (!node || !isScalar(value)) continue;
    const source = findSourceWidget(id, name);
    const link = findInputLink(node, name);
    // The node at the other end of the link may supply other inputs too, which must keep their value.
    const replacesLink = link && overrides[id]?.[name] !== undefined && !source?.node.subgraph;
    if (replacesLink) removedLinks.push({ graphId: node.graph.id, linkId: link.id });
    const widget = replacesLink ? findWidget(node, name) : source?.widget;
    if (!widget || !isScalar(widget.value) || widget.value === value) continue;
    values.set(widget, widget.dynamicPrompts ? String(value).replace(/[{}|]/g, "\\$&") : value);
  }
  const workflow = serializeWithValues(values);
  for (const link of removedLinks) removeLink(workflow, link);
  return workflow;
}

/**
 * @param {string} imageUrl
 * @param {Prompt} userPrompt
 * @param {Overrides} overrides
 */
export async function createImageBlob(imageUrl, userPrompt, overrides) {
  const prompt = structuredClone(userPrompt);
  for (const [id, inputs] of Object.entries(overrides)) Object.assign(prompt[id].inputs, inputs);
  const workflow = createWorkflow(prompt, overrides);
  const response = await fetch(imageUrl);
  if (!response.ok) throw new HttpError("/view", response.status);
  return replaceTextChunks(await response.arrayBuffer(), { prompt, workflow });
}

/**
 * Return a name such as "TAG_eta_1.1_seed_42.png".
 * @param {string[]} parts
 */
export function createFileName(parts) {
  const words = parts.join(" ").match(/[\p{L}\p{N}.]+/gu) ?? [];
  return `TAG_${words.filter((word) => word !== "TAG").join("_")}.png`;
}
