// TAG Sweep's eta input, which only its radial rules read.

import { findWidget, isInputLinked } from "../shared/graph.js";

/** @param {GraphNode} node */
export function isSweepEtaUsed(node) {
  /** @type {(name: string, pattern: RegExp) => boolean} A linked input may have any value. */
  const mayMatch = (name, pattern) => isInputLinked(node, name) || pattern.test(`${findWidget(node, name)?.value}`);
  return mayMatch("rule", /^radial/) || (mayMatch("second_rule", /^radial/) && mayMatch("second_values", /\S/));
}

/**
 * @param {GraphNode} node
 * @param {boolean} isEnabled
 */
export function setSweepEtaEnabled(node, isEnabled) {
  const widget = findWidget(node, "eta");
  if (widget) widget.disabled = !isEnabled;
  node.setDirtyCanvas(true, true);
}
