// Detects whether the graph still equals the one that was queued.
//
// A snapshot reads the graph directly. `app.graphToPrompt` can't be polled: it uploads webcam, 3D and painter images,
// and resolves dynamic prompts at random.

import { getNodeKey, getNodeKeyByExecutionId, getRootGraph, getWidgetValues } from "../shared/graph.js";
import { collectUpstreamIds } from "../shared/prompt.js";

/** @typedef {Map<string, Record<string, unknown>>} Snapshot Each node's mode, widget values and links, by node key. */

/** @returns {Snapshot} */
export function takeSnapshot() {
  /** @type {Snapshot} */
  const snapshot = new Map();
  for (const graph of [getRootGraph(), ...getRootGraph().subgraphs.values()]) {
    for (const node of graph.nodes) {
      const isNote = !node.inputs?.length && !node.outputs?.length;
      if (!isNote) snapshot.set(getNodeKey(node), { ...getWidgetValues(node), "node mode": [node.type, node.mode] });
    }
    for (const link of graph.links.values()) {
      // A subgraph's output slots are link targets too, but belong to no node.
      const key = getNodeKey({ graph, id: link.target_id });
      const inputName = graph.getNodeById(link.target_id)?.inputs[link.target_slot]?.name ?? link.target_slot;
      snapshot.set(key, { ...snapshot.get(key), [`link to ${inputName}`]: `${link.origin_id}:${link.origin_slot}` });
    }
  }
  // Widgets may modify an object value in place.
  for (const fields of snapshot.values()) {
    for (const [name, value] of Object.entries(fields)) {
      if (typeof value === "object") fields[name] = JSON.stringify(value);
    }
  }
  return snapshot;
}

/**
 * @typedef {object} AdvancedSeed An integer that "control after generate" changed as the job was queued.
 * @property {number} queuedValue
 * @property {number} nextValue
 */

/** @typedef {{ queued: Snapshot, afterQueue?: Snapshot }} JobSnapshots */

/**
 * @param {JobSnapshots} snapshots
 * @param {string} nodeKey
 * @param {string} name
 * @returns {AdvancedSeed | undefined}
 */
function findAdvancedSeed({ queued, afterQueue }, nodeKey, name) {
  const queuedValue = queued.get(nodeKey)?.[name];
  const nextValue = afterQueue?.get(nodeKey)?.[name];
  const isAdvanced = Number.isInteger(queuedValue) && Number.isInteger(nextValue) && queuedValue !== nextValue;
  return isAdvanced ? { queuedValue: Number(queuedValue), nextValue: Number(nextValue) } : undefined;
}

/** @param {JobSnapshots} snapshots */
export function listAdvancedSeeds(snapshots) {
  return [...snapshots.queued].flatMap(([nodeKey, fields]) =>
    Object.keys(fields).flatMap((name) => findAdvancedSeed(snapshots, nodeKey, name) ?? []),
  );
}

/** @param {Iterable<string>} executionIds */
function getNodeKeys(executionIds) {
  return new Set([...executionIds].map(getNodeKeyByExecutionId));
}

/**
 * Return whether anything has changed that the nodes `targetIds` may depend on, apart from an advanced seed.
 *
 * Only nodes of `prompt` that are not upstream of a target are ignored. Reroutes, primitives, subgraphs and bypassed
 * nodes are absent from a prompt, so they always count. A new node counts through the link that it adds.
 * @param {JobSnapshots} snapshots
 * @param {Prompt} prompt
 * @param {string[]} targetIds
 */
export function hasGraphChanged(snapshots, prompt, targetIds) {
  const promptKeys = getNodeKeys(Object.keys(prompt));
  const upstreamKeys = getNodeKeys(collectUpstreamIds(prompt, targetIds));
  const current = takeSnapshot();
  return [...snapshots.queued].some(([nodeKey, queuedFields]) => {
    if (promptKeys.has(nodeKey) && !upstreamKeys.has(nodeKey)) return false;
    const currentFields = current.get(nodeKey) ?? {};
    return Object.keys({ ...queuedFields, ...currentFields }).some((name) => {
      const seed = findAdvancedSeed(snapshots, nodeKey, name);
      const isAdvancedSeed = seed !== undefined && currentFields[name] === seed.nextValue;
      return !isAdvancedSeed && !Object.is(currentFields[name], queuedFields[name]);
    });
  });
}
