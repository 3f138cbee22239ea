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
  const rootGraph = getRootGraph();
  for (const graph of [rootGraph, ...rootGraph.subgraphs.values()]) {
    for (const node of graph.nodes) {
      const isNote = !node.inputs?.length && !node.outputs?.length;
      if (isNote) continue;
      const fields = getWidgetValues(node);
      // Widgets may modify an object value in place.
      for (const name in fields) if (typeof fields[name] === "object") fields[name] = JSON.stringify(fields[name]);
      fields["node mode"] = `${node.type} ${node.mode}`;
      snapshot.set(getNodeKey(node), fields);
    }
    for (const link of graph.links.values()) {
      // A subgraph's output slots are link targets too, but belong to no node.
      const key = getNodeKey({ graph, id: link.target_id });
      const inputName = graph.getNodeById(link.target_id)?.inputs[link.target_slot]?.name ?? link.target_slot;
      const fields = snapshot.get(key) ?? {};
      fields[`link to ${inputName}`] = `${link.origin_id}:${link.origin_slot}`;
      snapshot.set(key, fields);
    }
  }
  return snapshot;
}

/** @typedef {{ queued: Snapshot, afterQueue?: Snapshot }} JobSnapshots */

/**
 * Return the keys of the nodes that have changed since they were queued, apart from an advanced seed.
 * @param {JobSnapshots} snapshots
 */
export function listChangedNodeKeys({ queued, afterQueue }) {
  const current = takeSnapshot();
  return [...queued.keys()].filter((nodeKey) => {
    const queuedFields = queued.get(nodeKey) ?? {};
    const currentFields = current.get(nodeKey) ?? {};
    /** @param {string} name */
    const hasChanged = (name) => {
      const value = currentFields[name];
      if (Object.is(value, queuedFields[name])) return false;
      const isAdvancedSeed = Number.isInteger(value) && value === afterQueue?.get(nodeKey)?.[name];
      return !isAdvancedSeed;
    };
    return Object.keys(queuedFields).some(hasChanged) || Object.keys(currentFields).some(hasChanged);
  });
}

/**
 * Return whether the nodes `targetIds` may depend on a node in `changedKeys`.
 *
 * Only nodes of `prompt` that are not upstream of a target are ignored. Reroutes, primitives, subgraphs and bypassed
 * nodes are absent from a prompt, so they always count. A new node counts through the link that it adds.
 * @param {string[]} changedKeys
 * @param {Prompt} prompt
 * @param {string[]} targetIds
 */
export function dependsOnChange(changedKeys, prompt, targetIds) {
  if (!changedKeys.length) return false;
  const promptKeys = new Set(Object.keys(prompt).map(getNodeKeyByExecutionId));
  const upstreamKeys = new Set([...collectUpstreamIds(prompt, targetIds)].map(getNodeKeyByExecutionId));
  return changedKeys.some((nodeKey) => upstreamKeys.has(nodeKey) || !promptKeys.has(nodeKey));
}
