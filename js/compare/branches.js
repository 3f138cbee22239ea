// Builds the prompt of a comparison: the user's prompt, plus a copy of everything downstream of TAG for each variant.
//
// The branches are in one prompt, so they share every upstream result, and ComfyUI's cache keeps them all. The user's
// output nodes stay in the prompt, which keeps them cached, but only the added previews are execution targets.

import { collectDownstreamIds, collectUpstreamIds, getDefinition, isLink } from "../shared/prompt.js";

/** @typedef {{ images: unknown, frameRate?: unknown, audio?: unknown }} MediaInputs Links or literals. */
/** @typedef {{ images: string, frameRate?: string, audio?: string }} PreviewIds */
/** @typedef {Record<string, Record<string, number>>} Overrides Input values that replace the user's, by node id. */
/** @typedef {{ name: string, overrides: Overrides }} Branch A branch without overrides is the user's own nodes. */

const STEP_RULE_OFF = { eta: 1, radial: 1 };
const CFG_RULE_OFF = { strength: 0 };
/** @type {Record<string, Record<string, number> | undefined>} The inputs that switch a node off, by class. */
const OFF_INPUTS = {
  TAGModelPatch: STEP_RULE_OFF,
  TAGSampler: STEP_RULE_OFF,
  TAGCFGModelPatch: CFG_RULE_OFF,
  TAGCFGGuider: CFG_RULE_OFF,
};

/** @param {GraphNode} node */
export const isComparable = (node) => Object.hasOwn(OFF_INPUTS, node.comfyClass ?? "");

/** @param {PromptNode} node */
export const getOffInputs = (node) => OFF_INPUTS[node.class_type] ?? {};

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
  return Object.entries(getOffInputs(node)).every(([name, value]) => node.inputs[name] === value);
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
 * Return the id of the node's copy in `branch`.
 * @param {Branch} branch
 * @param {string} nodeId
 */
export function getBranchNodeId({ name, overrides }, nodeId) {
  return Object.keys(overrides).length ? createNodeId(name, nodeId) : nodeId;
}

/**
 * @param {Prompt} prompt
 * @param {Set<string>} downstreamIds The nodes to copy.
 * @param {Branch} branch
 */
function addBranch(prompt, downstreamIds, branch) {
  for (const id of downstreamIds) {
    const copy = structuredClone(prompt[id]);
    for (const link of Object.values(copy.inputs).filter(isLink)) {
      if (downstreamIds.has(link[0])) link[0] = getBranchNodeId(branch, link[0]);
    }
    Object.assign(copy.inputs, branch.overrides[id]);
    prompt[getBranchNodeId(branch, id)] = copy;
  }
}

/**
 * Return the sources of what `nodeId` receives. ComfyUI has no preview node for video, so a video is split.
 * @param {Prompt} prompt
 * @param {string} nodeId
 * @returns {MediaInputs}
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
 * Return the prompt, and for each branch the previews of each of `outputIds`.
 * @param {Prompt} userPrompt
 * @param {string[]} tagIds
 * @param {string[]} outputIds
 * @param {Branch[]} branches
 */
export function createComparisonPrompt(userPrompt, tagIds, outputIds, branches) {
  const prompt = structuredClone(userPrompt);
  bypassSavingNodes(prompt);
  const downstreamIds = collectDownstreamIds(prompt, tagIds);
  const previewsByBranch = new Map(
    branches.map((branch) => {
      addBranch(prompt, downstreamIds, branch);
      return [branch, outputIds.map((id) => addPreviews(prompt, getBranchNodeId(branch, id)))];
    }),
  );
  return { prompt, previewsByBranch };
}
