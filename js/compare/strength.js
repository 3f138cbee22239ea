// The inputs that Weaker and Stronger vary.
//
// An amount scales each input's distance from off: 0 is off, and 1 is the user's value.

import { app } from "../../../scripts/app.js";
import { findSourceWidget } from "../shared/graph.js";
import { translateInputName } from "../shared/i18n.js";
import { getDefinition, isLink, listInputs } from "../shared/prompt.js";
import { getOffInputs } from "./branches.js";

/**
 * @typedef {object} StrengthInput
 * @property {string} id
 * @property {string} name
 * @property {number} value
 * @property {number} offValue
 * @property {Record<string, number>} range The input's min, max and step.
 * @property {[id: string, name: string]} source The literal input that supplies the value.
 */

/**
 * Return the first of the node's inputs that isn't at its off value. The value is NaN if a node computes it.
 * @param {Prompt} prompt
 * @param {string} id
 * @returns {StrengthInput[]}
 */
function findStrengthInput(prompt, id) {
  const node = prompt[id];
  const [name, offValue] = Object.entries(getOffInputs(node)).find(([name, off]) => node.inputs[name] !== off) ?? [];
  if (name === undefined || offValue === undefined) return [];
  const input = node.inputs[name];
  const isPrimitive = isLink(input) && prompt[input[0]].class_type === "PrimitiveFloat";
  /** @type {[string, string]} */
  const source = isPrimitive ? [input[0], "value"] : [id, name];
  const value = prompt[source[0]].inputs[source[1]];
  const range = getDefinition(node)?.input.required?.[name][1] ?? {};
  return [{ id, name, value: typeof value === "number" ? value : NaN, offValue, range, source }];
}

/**
 * Return an input for each node that is on, or none if one of them can't be written by itself.
 * @param {Prompt} prompt
 * @param {string[]} tagIds
 */
export function findStrengthInputs(prompt, tagIds) {
  const inputs = tagIds.flatMap((id) => findStrengthInput(prompt, id));
  const primitiveIds = inputs.flatMap(({ id, source }) => (source[0] === id ? [] : source[0]));
  const suppliesOtherInput = listInputs(prompt).some(
    ({ id, name, value }) =>
      isLink(value) &&
      primitiveIds.includes(value[0]) &&
      !inputs.some((input) => input.id === id && input.name === name),
  );
  const isWritable = (/** @type {StrengthInput} */ { value, offValue, source }) =>
    Number.isFinite(value) && value !== offValue && findSourceWidget(...source);
  return !suppliesOtherInput && inputs.every(isWritable) ? inputs : [];
}

/**
 * Return the input's value at `amount`, on a step of its widget and within its range.
 * @param {StrengthInput} input
 * @param {number} amount
 */
export function computeValue({ value, offValue, range: { min, max, step } }, amount) {
  if (amount === 1) return value;
  const rounded = offValue + Math.round((amount * (value - offValue)) / step) * step;
  return Number(Math.min(Math.max(rounded, min), max).toFixed(6));
}

/**
 * Return the amount nearest to `amount` that `input` can represent.
 * @param {StrengthInput} input
 * @param {number} amount
 */
export function roundAmount(input, amount) {
  return Number(((computeValue(input, amount) - input.offValue) / (input.value - input.offValue)).toFixed(6));
}

/**
 * Return a label such as "eta 1.1, strength 2".
 * @param {StrengthInput[]} inputs
 * @param {number} amount
 */
export function formatAmount(inputs, amount) {
  const labels = inputs.map((input) => {
    const value = Number(computeValue(input, amount).toFixed(6));
    return `${translateInputName(input.name)} ${value}`;
  });
  return [...new Set(labels)].join(", ");
}

/**
 * Write the values to the canvas, as one undo step.
 * @param {StrengthInput[]} inputs
 * @param {number} amount
 */
export function writeAmount(inputs, amount) {
  app.canvas.emitBeforeChange();
  try {
    for (const input of inputs) {
      const source = findSourceWidget(...input.source);
      if (!source) continue;
      source.widget.value = computeValue(input, amount);
      source.widget.callback?.(source.widget.value);
      source.node.setDirtyCanvas(true, true);
    }
  } finally {
    app.canvas.emitAfterChange();
  }
}
