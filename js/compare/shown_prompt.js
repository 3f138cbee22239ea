// Builds the prompt of the image that the user is looking at, with the edits that were made since.
//
// The canvas alone gives another image: its seed has advanced, and each prompt draws `{a|b}` wildcards again.
// Those two kinds of input are taken from the job that made the image, unless the user has edited them.

import { app } from "../../../scripts/app.js";
import { findNode, findSourceWidget, findWidget, getActiveTab } from "../shared/graph.js";
import { isScalar, listInputs } from "../shared/prompt.js";
import { getAdvancedValues } from "./advanced_values.js";
import { findSourceJob } from "./source_job.js";

/** @import { SourceJob } from "./source_job.js" */

/** @type {WeakMap<object, SourceJob>} Holds the draw of a wildcard text that no job has used. */
const lastComparisonsByTab = new WeakMap();

/** @param {string} executionId */
const getLocalId = (executionId) => executionId.split(":").at(-1);

/**
 * Return the id that the node `id` had in `earlierPrompt`. Moving a node into or out of a subgraph changes its id.
 * @param {Prompt} prompt
 * @param {string} id
 * @param {Prompt} earlierPrompt
 * @param {(earlierId: string) => boolean} isCandidate
 */
function findEarlierId(prompt, id, earlierPrompt, isCandidate = () => true) {
  /** @param {string} earlierId */
  const isMatch = (earlierId) =>
    earlierPrompt[earlierId].class_type === prompt[id].class_type && isCandidate(earlierId);
  if (earlierPrompt[id] && isMatch(id)) return id;
  const movedIds = Object.keys(earlierPrompt).filter((earlierId) => !prompt[earlierId] && isMatch(earlierId));
  // Creating a subgraph keeps the last part of an id, and unpacking one doesn't.
  return movedIds.find((earlierId) => getLocalId(earlierId) === getLocalId(id)) ?? movedIds[0];
}

/**
 * Replace each value that "control after generate" chose with the one in `jobPrompt`.
 * @param {Prompt} prompt
 * @param {Prompt} jobPrompt
 * @param {Prompt} advancedValues
 */
function restoreSeeds(prompt, jobPrompt, advancedValues) {
  for (const { id, name, value } of listInputs(prompt).filter((input) => isScalar(input.value))) {
    const hasSameValue = (/** @type {string} */ earlierId) => advancedValues[earlierId].inputs[name] === value;
    const recordedId = findEarlierId(prompt, id, advancedValues, hasSameValue);
    if (!recordedId) continue;
    const isInJob = jobPrompt[recordedId]?.class_type === prompt[id].class_type;
    const jobId = isInJob ? recordedId : findEarlierId(prompt, id, jobPrompt);
    const jobValue = jobPrompt[jobId]?.inputs[name];
    if (isScalar(jobValue)) prompt[id].inputs[name] = jobValue;
  }
}

/**
 * Return the widget values of the node `executionId` in `workflow`.
 * @param {Workflow} workflow
 * @param {string} executionId
 */
function listSerializedValues(workflow, executionId) {
  /** @type {SerializedGraph | undefined} */
  let graph = workflow;
  /** @type {SerializedNode | undefined} */
  let node;
  for (const localId of executionId.split(":")) {
    node = graph?.nodes.find(({ id }) => String(id) === localId);
    graph = workflow.definitions?.subgraphs?.find(({ id }) => id === node?.type);
  }
  return Object.values(node?.widgets_values ?? {});
}

/**
 * Replace each draw of a wildcard text with that of `job`, if the text was the same there.
 * @param {Prompt} prompt
 * @param {SourceJob} job
 */
function restoreWildcards(prompt, job) {
  for (const { id, name } of listInputs(prompt)) {
    if (!findWidget(findNode(id), name)?.dynamicPrompts) continue;
    const text = findSourceWidget(id, name)?.widget.value;
    if (typeof text !== "string" || !text.includes("{")) continue;
    const hasSameText = (/** @type {string} */ jobId) => listSerializedValues(job.workflow, jobId).includes(text);
    const draw = job.prompt[findEarlierId(prompt, id, job.prompt, hasSameText)]?.inputs[name];
    if (typeof draw === "string") prompt[id].inputs[name] = draw;
  }
}

export async function createShownPrompt() {
  const { output: prompt, workflow } = await app.graphToPrompt();
  const lastComparison = lastComparisonsByTab.get(getActiveTab());
  if (lastComparison) restoreWildcards(prompt, lastComparison);

  const advancedValues = getAdvancedValues();
  const job = advancedValues && (await findSourceJob());
  if (job) {
    restoreSeeds(prompt, job.prompt, advancedValues);
    restoreWildcards(prompt, job);
  }
  lastComparisonsByTab.set(getActiveTab(), { prompt, workflow });
  return { prompt, workflow };
}
