// The panel that plots a TAGWindow's weight over the noise schedule while its values are edited.

import { createAxisLabels, createChart, createDiv, createSvgElement } from "../shared/dom.js";
import { getWidgetValues, isInputLinked } from "../shared/graph.js";
import { translate, translateInputName } from "../shared/i18n.js";
import { addPanel } from "./panel.js";

const CURVE_INPUTS = ["start_percent", "end_percent", "fade"];

/**
 * Return an SVG path segment that equals a smoothstep: a Bézier curve with its handles at the thirds.
 * @param {number} x
 * @param {number} width
 * @param {number} startY
 * @param {number} endY
 */
function createRampPath(x, width, startY, endY) {
  return `H${x} C${x + width / 3},${startY} ${x + (2 * width) / 3},${endY} ${x + width},${endY}`;
}

/**
 * Return the SVG path of the weight that nodes/core/window.py computes.
 * @param {number} start
 * @param {number} end
 * @param {number} fade
 */
function createWeightPath(start, end, fade) {
  const rampWidth = (fade * (end - start)) / 2;
  const fadeInWidth = start > 0 ? rampWidth : 0;
  const fadeOutWidth = end < 1 ? rampWidth : 0;
  const fadeIn = createRampPath(start, fadeInWidth, 1, 0);
  const fadeOut = createRampPath(end - fadeOutWidth, fadeOutWidth, 0, 1);
  return `M0,1 ${fadeIn} ${fadeOut} H1`;
}

/** @param {GraphNode} node */
function getState(node) {
  return { values: getWidgetValues(node), linkedInputs: CURVE_INPUTS.filter((name) => isInputLinked(node, name)) };
}

/** @param {ReturnType<typeof getState>} state */
function render({ values, linkedInputs }) {
  const inputs = linkedInputs.map(translateInputName).join(", ");
  if (inputs) return [createDiv("", translate("window.linked", { inputs }))];
  const [start, end, fade] = CURVE_INPUTS.map((name) => Number(values[name]));
  if (!(start <= end)) return [createDiv("tag-warning", translate("window.reversed"))];

  const curve = createSvgElement("path", { d: createWeightPath(start, end, fade) });
  const labelKeys = values.measure === "steps of this run" ? ["first_step", "last_step"] : ["noise", "finished"];
  const labels = labelKeys.map((key) => translate(`window.${key}`));
  return [createChart(1, [curve]), createAxisLabels("x", labels)];
}

/** @param {GraphNode} node */
export function addWindowPanel(node) {
  addPanel(node, { name: "curve", minHeight: 88, getState, render });
}
