// Finds the job that made the image on the canvas, in the server's queue and history.

import { UNTRACKED_SUBMISSION_ID, isJobOfOtherTab } from "../reports/jobs.js";
import { getRootGraph } from "../shared/graph.js";
import { fetchJson } from "../shared/http.js";
import { collectUpstreamIds } from "../shared/prompt.js";

/** @typedef {{ prompt: Prompt, workflow: Workflow }} SourceJob */

// Each entry holds a whole workflow, and the job is usually among the newest.
const HISTORY_LENGTHS = [8, 200];

/**
 * Return the job if the user queued it from this workflow.
 * @param {QueueItem} item
 * @returns {SourceJob | undefined}
 */
function readOwnJob([, promptId, prompt, extraData]) {
  const workflow = extraData?.extra_pnginfo?.workflow;
  if (workflow?.id !== getRootGraph().id || isJobOfOtherTab(promptId)) return undefined;
  return workflow.extra?.tag_submission_id === UNTRACKED_SUBMISSION_ID ? undefined : { prompt, workflow };
}

/**
 * A run of selected outputs may finish without reaching a sampler, and a stopped run may have saved its image.
 * @param {HistoryEntry} entry
 */
function hasSampledOutput({ prompt: [, , prompt], outputs, status }) {
  const isSaved = (/** @type {string} */ id) => outputs[id].images?.some(({ type }) => type === "output");
  const outputIds = Object.keys(outputs).filter((id) => status?.completed || isSaved(id));
  const upstreamIds = [...collectUpstreamIds(prompt, outputIds)];
  const inputNames = upstreamIds.flatMap((id) => Object.keys(prompt[id]?.inputs ?? {}));
  return inputNames.some((name) => name.includes("seed"));
}

/** Return the running job, or else the newest that has a sampled output, or else the newest. */
export async function findSourceJob() {
  /** @type {QueueItem[]} */
  const runningItems = (await fetchJson("/queue")).queue_running;
  const runningJob = runningItems.map(readOwnJob).find(Boolean);
  if (runningJob) return runningJob;

  /** @type {HistoryEntry[]} */
  let entries = [];
  for (const length of HISTORY_LENGTHS) {
    const history = Object.values(await fetchJson(`/history?max_items=${length}`));
    entries = history.filter((entry) => readOwnJob(entry.prompt)).reverse();
    const entry = entries.find(hasSampledOutput);
    if (entry) return readOwnJob(entry.prompt);
    if (history.length < length) break;
  }
  return entries.length ? readOwnJob(entries[0].prompt) : undefined;
}
