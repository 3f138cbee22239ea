// Builds the prompt of a comparison: the user's prompt, plus a copy of everything downstream of TAG with TAG off.
//
// Both variants are in one prompt, so they share every upstream result, and ComfyUI's cache keeps both. The user's
// output nodes stay in the prompt, which keeps them cached, but only the added previews are execution targets.

import { collectDownstreamIds, collectUpstreamIds, isLink } from "../shared/prompt.js";

/** @import { AdvancedSeed } from "../reports/snapshot.js" */
/** @typedef {{ images: unknown, frameRate?: unknown, audio?: unknown }} Media Input values: links or literals. */
/** @typedef {{ images: string, frameRate?: string, audio?: string }} PreviewIds */
/** @typedef {{ nodeId: string, off: PreviewIds, on: PreviewIds }} ComparedOutput */

const STEP_RULE_OFF = { eta: 1, radial: 1 };
const CFG_RULE_OFF = { strength: 0 };
/** @type {Record<string, Record<string, number> | undefined>} The inputs that switch a node off, by class. */
export const OFF_INPUTS = {
  TAGModelPatch: STEP_RULE_OFF,
  TAGSampler: STEP_RULE_OFF,
  TAGCFGModelPatch: CFG_RULE_OFF,
  TAGCFGGuider: CFG_RULE_OFF,
};

/** @param {PromptNode} node */
const getDefinition = (node) => LiteGraph.registered_node_types[node.class_type]?.nodeData;

/**
 * Return the first link into `node` whose input has the type `type`.
 * @param {PromptNode} node
 * @param {string | undefined} type
 */
function findLinkByType(node, type) {
  const { required, optional } = getDefinition(node)?.input ?? {};
  const names = Object.entries({ ...required, ...optional }).flatMap(([name, spec]) => (spec[0] === type ? name : []));
  return names.map((name) => node.inputs[name]).find(isLink);
}

/** @param {PromptNode} node */
function savesFiles(node) {
  return Boolean(getDefinition(node)?.output_node) && Object.keys(node.inputs).some((name) => /^filename/.test(name));
}

/** @param {PromptNode} node */
export function isSwitchedOff(node) {
  return Object.entries(OFF_INPUTS[node.class_type] ?? {}).every(([name, value]) => node.inputs[name] === value);
}

/**
 * Return the nodes that save or preview an image or video that depends on `tagIds`. Saving nodes come first.
 * @param {Prompt} prompt
 * @param {string[]} tagIds
 */
export function findOutputIds(prompt, tagIds) {
  const downstreamIds = collectDownstreamIds(prompt, tagIds);
  const outputIds = [...downstreamIds].filter((id) => {
    const link = findLinkByType(prompt[id], "IMAGE") ?? findLinkByType(prompt[id], "VIDEO");
    return getDefinition(prompt[id])?.output_node && link && downstreamIds.has(link[0]);
  });
  // Among equals, the node furthest downstream is the likeliest final result.
  return outputIds.reverse().sort((a, b) => Number(savesFiles(prompt[b])) - Number(savesFiles(prompt[a])));
}

/**
 * Return the nodes that can be switched off and that an output depends on.
 * @param {Prompt} prompt
 */
export function findComparableIds(prompt) {
  return Object.keys(prompt).filter((id) => OFF_INPUTS[prompt[id].class_type] && findOutputIds(prompt, [id]).length);
}

/**
 * Undo "control after generate" in `prompt`, so that it makes the image of the last job and can reuse its result.
 * @param {Prompt} prompt
 * @param {Prompt} lastPrompt
 * @param {AdvancedSeed[]} advancedSeeds
 */
export function restoreSeeds(prompt, lastPrompt, advancedSeeds) {
  for (const [id, { inputs }] of Object.entries(prompt)) {
    for (const [name, value] of Object.entries(inputs)) {
      const lastValue = lastPrompt[id]?.inputs[name];
      const isAdvanced = advancedSeeds.some((seed) => seed.nextValue === value && seed.queuedValue === lastValue);
      if (isAdvanced) inputs[name] = lastValue;
    }
  }
}

/**
 * Return the distinct seeds that `outputId` depends on.
 * @param {Prompt} prompt
 * @param {string} outputId
 */
export function listSeeds(prompt, outputId) {
  const values = [...collectUpstreamIds(prompt, [outputId])].flatMap((id) => {
    const { seed, noise_seed, add_noise } = prompt[id].inputs;
    return add_noise === "disable" || add_noise === false ? [] : [seed, noise_seed];
  });
  return [...new Set(values.filter((value) => typeof value === "number"))];
}

/**
 * Link around every saving node that passes its input through, since it would write a file as a dependency.
 * @param {Prompt} prompt
 */
function bypassSavingNodes(prompt) {
  for (const { inputs } of Object.values(prompt)) {
    for (const name of Object.keys(inputs)) {
      for (let link = inputs[name]; isLink(link);) {
        inputs[name] = link;
        /** @type {PromptNode} */
        const source = prompt[link[0]];
        link = savesFiles(source) && findLinkByType(source, getDefinition(source)?.output[link[1]]);
      }
    }
  }
}

/**
 * Return an id for a node that is not on the canvas. It has no colon, which the frontend reads as a subgraph path.
 * @param {string} role
 * @param {string} nodeId
 */
const createNodeId = (role, nodeId) => `tag_${role}_${nodeId.replaceAll(":", "_")}`;

/**
 * @param {Prompt} prompt
 * @param {string[]} tagIds
 */
function addOffBranch(prompt, tagIds) {
  const downstreamIds = collectDownstreamIds(prompt, tagIds);
  for (const id of downstreamIds) {
    const copy = structuredClone(prompt[id]);
    for (const link of Object.values(copy.inputs).filter(isLink)) {
      if (downstreamIds.has(link[0])) link[0] = createNodeId("off", link[0]);
    }
    if (tagIds.includes(id)) Object.assign(copy.inputs, OFF_INPUTS[copy.class_type]);
    prompt[createNodeId("off", id)] = copy;
  }
}

/**
 * Return the sources of what `nodeId` receives. ComfyUI has no preview node for video, so a video is split.
 * @param {Prompt} prompt
 * @param {string} nodeId
 * @returns {Media}
 */
function resolveMedia(prompt, nodeId) {
  const node = prompt[nodeId];
  const images = findLinkByType(node, "IMAGE");
  const video = findLinkByType(node, "VIDEO");
  if (images || !video) {
    return { images, frameRate: node.inputs.fps ?? node.inputs.frame_rate, audio: findLinkByType(node, "AUDIO") };
  }
  if (prompt[video[0]].class_type === "CreateVideo") return resolveMedia(prompt, video[0]);
  // The audio output is unused: it is None for a silent video, which PreviewAudio rejects.
  const componentsId = createNodeId("components", nodeId);
  prompt[componentsId] = { class_type: "GetVideoComponents", inputs: { video } };
  return { images: [componentsId, 0], frameRate: [componentsId, 2] };
}

/**
 * Add nodes that write what `outputId` receives to the temp directory.
 * @param {Prompt} prompt
 * @param {string} outputId
 * @returns {PreviewIds}
 */
function addPreviews(prompt, outputId) {
  /** @type {(classType: string, inputs: PromptNode["inputs"]) => string} */
  const addNode = (classType, inputs) => {
    const id = createNodeId(classType, outputId);
    prompt[id] = { class_type: classType, inputs };
    return id;
  };
  const { images, frameRate, audio } = resolveMedia(prompt, outputId);
  return {
    images: addNode("PreviewImage", { images }),
    frameRate: frameRate ? addNode("PreviewAny", { source: frameRate }) : undefined,
    audio: audio ? addNode("PreviewAudio", { audio }) : undefined,
  };
}

/**
 * @param {Prompt} userPrompt
 * @param {string[]} tagIds The nodes to switch off.
 */
export function createComparisonPrompt(userPrompt, tagIds) {
  const prompt = structuredClone(userPrompt);
  const outputIds = findOutputIds(prompt, tagIds);
  bypassSavingNodes(prompt);
  addOffBranch(prompt, tagIds);
  /** @type {ComparedOutput[]} */
  const outputs = outputIds.map((nodeId) => ({
    nodeId,
    off: addPreviews(prompt, createNodeId("off", nodeId)),
    on: addPreviews(prompt, nodeId),
  }));
  const previewIds = outputs.flatMap(({ off, on }) => [...Object.values(off), ...Object.values(on)]);
  return { prompt, outputs, targetIds: previewIds.filter((id) => id !== undefined) };
}
