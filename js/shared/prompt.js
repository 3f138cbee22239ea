// Traversal of a prompt in API format.

/**
 * @param {unknown} value
 * @returns {value is PromptLink}
 */
export const isLink = (value) => Array.isArray(value);

/**
 * Return `startIds` and the ids of all nodes that they depend on.
 * @param {Prompt} prompt
 * @param {string[]} startIds
 */
export function collectUpstreamIds(prompt, startIds) {
  const ids = new Set(startIds);
  // Iteration over a Set also visits the entries that are added during it.
  for (const id of ids) {
    for (const [sourceId] of Object.values(prompt[id]?.inputs ?? {}).filter(isLink)) ids.add(sourceId);
  }
  return ids;
}

/**
 * Return `startIds` and the ids of all nodes that depend on them.
 * @param {Prompt} prompt
 * @param {string[]} startIds
 */
export function collectDownstreamIds(prompt, startIds) {
  const ids = new Set(startIds);
  for (const id of ids) {
    for (const [consumerId, { inputs }] of Object.entries(prompt)) {
      if (Object.values(inputs).some((value) => isLink(value) && value[0] === id)) ids.add(consumerId);
    }
  }
  return ids;
}
