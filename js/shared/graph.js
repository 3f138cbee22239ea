// Lookups in the graph on the canvas.

import { app } from "../../../scripts/app.js";

export const getRootGraph = () => app.rootGraph ?? app.graph;

/**
 * Return an identifier that survives an undo or a tab switch, both of which replace the node objects.
 * @param {{ graph: Graph, id: string | number }} node
 */
export function getNodeKey({ graph, id }) {
  return `${graph === getRootGraph() ? "" : graph.id}:${id}`;
}

/** @param {string} executionId A node's id in a prompt. Inside a subgraph it is a path, such as "12:5". */
export function findNode(executionId) {
  const [rootId, ...innerIds] = executionId.split(":");
  return innerIds.reduce((parent, id) => parent?.subgraph?.getNodeById(id), getRootGraph().getNodeById(rootId));
}

/**
 * Return the key of the node with `executionId`, even if that node has been deleted.
 * @param {string} executionId
 */
export function getNodeKeyByExecutionId(executionId) {
  const separatorIndex = executionId.lastIndexOf(":");
  const graph = separatorIndex < 0 ? getRootGraph() : findNode(executionId.slice(0, separatorIndex))?.subgraph;
  return graph && getNodeKey({ graph, id: executionId.slice(separatorIndex + 1) });
}

/**
 * Return the values, by name, of the widgets that a prompt includes.
 * @param {GraphNode} node
 */
export function getWidgetValues(node) {
  const widgets = (node.widgets ?? []).filter((widget) => widget.options?.serialize !== false);
  return Object.fromEntries(widgets.map((widget) => [widget.name, widget.value]));
}

/**
 * @param {GraphNode} node
 * @param {string} inputName
 */
export function isInputLinked(node, inputName) {
  const index = node.findInputSlot(inputName);
  return index >= 0 && node.isInputConnected(index);
}

/**
 * Return a label such as "KSampler #3".
 * @param {string} executionId
 */
export function getNodeLabel(executionId) {
  return `${findNode(executionId)?.title ?? ""} #${executionId}`.trimStart();
}
