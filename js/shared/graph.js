// Lookups in the graph on the canvas.

import { app } from "../../../scripts/app.js";

export const getRootGraph = () => app.rootGraph ?? app.graph;

export const getActiveTab = () => app.extensionManager.workflow.activeWorkflow;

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

/**
 * Return every node with its execution id. A node in a subgraph occurs once for each instance of that subgraph.
 * @returns {{ id: string, node: GraphNode }[]}
 */
export function listNodes(graph = getRootGraph(), prefix = "") {
  return graph.nodes.flatMap((node) => {
    const id = `${prefix}${node.id}`;
    return node.subgraph ? listNodes(node.subgraph, `${id}:`) : { id, node };
  });
}

/**
 * @param {GraphNode | null | undefined} node
 * @param {string} name
 */
export const findWidget = (node, name) => node?.widgets?.find((widget) => widget.name === name);

/**
 * @param {GraphNode} node
 * @param {string} inputName
 */
export function findInputLink(node, inputName) {
  return isInputLinked(node, inputName) ? node.getInputLink(node.findInputSlot(inputName)) : null;
}

/**
 * Return the widget that supplies a literal input of a prompt: the node's own, a Primitive's or a subgraph node's.
 * @param {string} executionId
 * @param {string} inputName
 * @returns {{ node: GraphNode, widget: Widget } | undefined}
 */
export function findSourceWidget(executionId, inputName) {
  const node = findNode(executionId);
  if (!node) return undefined;
  const link = findInputLink(node, inputName);
  if (!link) {
    const widget = findWidget(node, inputName);
    return widget && { node, widget };
  }
  const parentPath = executionId.split(":").slice(0, -1);
  if (link.originIsIoNode) {
    const hostId = parentPath.join(":");
    return findSourceWidget(hostId, findNode(hostId)?.inputs[link.origin_slot]?.name ?? "");
  }
  const origin = node.graph.getNodeById(link.origin_id);
  const originId = [...parentPath, link.origin_id].join(":");
  if (origin?.type === "PrimitiveNode") return origin.widgets?.[0] && { node: origin, widget: origin.widgets[0] };
  return origin?.type === "Reroute" ? findSourceWidget(originId, origin.inputs[0].name) : undefined;
}
