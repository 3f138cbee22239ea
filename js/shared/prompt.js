// Traversal of a prompt in API format.

/**
 * @param {unknown} value
 * @returns {value is PromptLink}
 */
export const isLink = (value) => Array.isArray(value);

/** @param {unknown} value */
export const isScalar = (value) => ["number", "string", "boolean"].includes(typeof value);

/** @param {PromptNode} node */
export const getDefinition = (node) => LiteGraph.registered_node_types[node.class_type]?.nodeData;

/**
 * Return each input of the prompt, with the id of its node.
 * @param {Prompt} prompt
 */
export function listInputs(prompt) {
  return Object.entries(prompt).flatMap(([id, { inputs }]) =>
    Object.entries(inputs).map(([name, value]) => ({ id, name, value })),
  );
}

/** @param {PromptNode | undefined} node */
const listSourceIds = (node) =>
  Object.values(node?.inputs ?? {})
    .filter(isLink)
    .map(([sourceId]) => sourceId);

/**
 * @param {string[]} startIds
 * @param {(id: string) => string[]} listNeighborIds
 */
function collectReachableIds(startIds, listNeighborIds) {
  const ids = new Set(startIds);
  // Iteration over a Set also visits the entries that are added during it.
  for (const id of ids) {
    for (const neighborId of listNeighborIds(id)) ids.add(neighborId);
  }
  return ids;
}

/**
 * Return `startIds` and the ids of all nodes that they depend on.
 * @param {Prompt} prompt
 * @param {string[]} startIds
 */
export function collectUpstreamIds(prompt, startIds) {
  return collectReachableIds(startIds, (id) => listSourceIds(prompt[id]));
}

/**
 * Return `startIds` and the ids of all nodes that depend on them.
 * @param {Prompt} prompt
 * @param {string[]} startIds
 */
export function collectDownstreamIds(prompt, startIds) {
  /** @type {Record<string, string[] | undefined>} */
  const consumerIds = {};
  for (const [id, node] of Object.entries(prompt)) {
    for (const sourceId of listSourceIds(node)) (consumerIds[sourceId] ??= []).push(id);
  }
  return collectReachableIds(startIds, (id) => consumerIds[id] ?? []);
}
