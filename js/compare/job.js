// Runs a comparison's prompt through the queue, without the callbacks that advance seeds.

import { api } from "../../../scripts/api.js";
import { UNTRACKED_SUBMISSION_ID } from "../reports/jobs.js";
import { fetchJson } from "../shared/http.js";
import { translate } from "../shared/i18n.js";

/** @import { PreviewIds } from "./branches.js" */
/** @typedef {{ prompt: Prompt, workflow: Workflow, targetIds: string[] }} JobRequest */
/** @typedef {{ imageUrls: string[], frameRate?: number, audioUrl?: string }} Media */
/** @typedef {{ signal: AbortSignal, onState: (state: "queued" | "running") => void }} JobOptions */

/**
 * @param {string} promptId
 * @returns {Promise<"queued" | "running" | undefined>}
 */
async function fetchQueueState(promptId) {
  const queue = await fetchJson("/queue");
  /** @param {QueueItem[]} items */
  const containsJob = (items) => items.some(([, id]) => id === promptId);
  if (containsJob(queue.queue_running)) return "running";
  return containsJob(queue.queue_pending) ? "queued" : undefined;
}

/**
 * Resolve when the job has left the queue. A job that is deleted while it waits causes no event but "status".
 * @param {string} promptId
 * @param {(state: "queued" | "running") => void} onState
 */
async function waitUntilDequeued(promptId, onState) {
  for (;;) {
    // Subscribed before the request, so that no event is missed.
    const nextStatus = new Promise((resolve) => {
      api.addEventListener("status", function handleStatus() {
        api.removeEventListener("status", handleStatus);
        resolve(undefined);
      });
    });
    const state = await fetchQueueState(promptId);
    if (!state) return;
    onState(state);
    await nextStatus;
  }
}

/** @param {string} promptId */
async function cancelJob(promptId) {
  const response = await api.fetchApi(`/jobs/${promptId}/cancel`, { method: "POST" });
  const hasJobsRoute = ![404, 405].includes(response.status);
  if (hasJobsRoute) return;
  // A ComfyUI that has the route above deprecates these two.
  await api.deleteItem("queue", promptId);
  // With an id, the server interrupts only if that job is the running one.
  await api.interrupt(promptId);
}

/** @param {string} details */
const createFailure = (details) => new Error(translate("compare.failed", { details }));

/**
 * Return the server's distinct messages. A node and its copy in the off branch give the same one.
 * @param {QueueResponse | undefined} response
 */
function describeNodeErrors(response) {
  const messages = Object.values(response?.node_errors ?? {}).flatMap(({ class_type, errors }) =>
    errors.map(({ message, details }) => `${class_type}: ${message}: ${details}`),
  );
  return [...new Set(messages)].join("\n");
}

/** @param {JobRequest} request */
async function queueJob({ prompt, workflow, targetIds }) {
  const untrackedWorkflow = { ...workflow, extra: { ...workflow.extra, tag_submission_id: UNTRACKED_SUBMISSION_ID } };
  const response = await api
    .queuePrompt(0, { output: prompt, workflow: untrackedWorkflow }, { partialExecutionTargets: targetIds })
    .catch((error) => {
      throw createFailure(describeNodeErrors(error.response) || String(error));
    });
  // The server accepts a prompt if any target is valid, as those of the off branch may be.
  const details = describeNodeErrors(response);
  if (!details) return response.prompt_id;
  await cancelJob(response.prompt_id);
  throw createFailure(details);
}

/**
 * Return the job's history entry, or throw an error whose message is for the user. `signal` cancels the job.
 * @param {JobRequest} request
 * @param {JobOptions} options
 */
export async function runJob(request, { signal, onState }) {
  const promptId = await queueJob(request);
  const handleAbort = () => cancelJob(promptId);
  signal.addEventListener("abort", handleAbort);
  if (signal.aborted) await handleAbort();
  await waitUntilDequeued(promptId, onState);
  signal.removeEventListener("abort", handleAbort);

  /** @type {HistoryEntry | undefined} */
  const entry = (await fetchJson(`/history/${promptId}`))[promptId];
  const failure = entry?.status.messages.find(([type]) => type === "execution_error")?.[1];
  if (failure) throw createFailure(`${failure.node_type}: ${failure.exception_message}`);
  if (!entry?.status.completed) throw new Error(translate("compare.stopped"));
  return entry;
}

/** @param {OutputFile} file */
function getFileUrl({ filename, subfolder, type }) {
  return api.apiURL(`/view?${new URLSearchParams({ filename, subfolder, type })}`);
}

/**
 * @param {HistoryEntry["outputs"]} outputs
 * @param {PreviewIds} previewIds
 * @returns {Media}
 */
export function readMedia(outputs, { images, frameRate, audio }) {
  return {
    imageUrls: outputs[images]?.images?.map(getFileUrl) ?? [],
    frameRate: frameRate ? Number(outputs[frameRate]?.text?.[0]) : undefined,
    audioUrl: audio && outputs[audio]?.audio?.map(getFileUrl)[0],
  };
}
