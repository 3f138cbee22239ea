// Associates each job with the tab that queued it, and fetches its reports from the route in nodes/reports/.

import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { getRootGraph } from "../shared/graph.js";
import { takeSnapshot } from "./snapshot.js";

/**
 * @typedef {object} Report A `tag.report` message. docs/headless.md describes its fields.
 * @property {string} node
 * @property {string} sampler
 * @property {string} settings
 * @property {string} text
 * @property {boolean} warning
 * @property {"steps" | "model calls"} unit
 * @property {(number | null)[]} changes
 * @property {{ effect: string, first: number, last: number, count: number }[]} effects
 * @property {string | null} cause
 * @property {Record<string, number>} cause_values
 * @property {{ cause: string, count: number }[]} remarks
 */

/**
 * @typedef {object} JobStatus
 * @property {"running" | "finished" | "stopped"} state
 * @property {Report[]} reports
 * @property {boolean} complete
 * @property {Prompt} prompt
 * @property {string | null} [workflow_id]
 * @property {string | null} [stamp]
 */

/** @typedef {{ tab: object, workflowId: string, snapshots: import("./snapshot.js").JobSnapshots }} Submission */
/** @typedef {JobStatus & Submission} Job */

const MAX_PENDING_SUBMISSIONS = 1000;
// A job with this stamp belongs to no tab.
export const UNTRACKED_STAMP = "untracked";
/** @type {Map<string, Submission>} Submissions whose job has not started, by stamp. */
const pendingSubmissions = new Map();
/** @type {Map<string, Submission | undefined>} Jobs that have started and not ended, by prompt id. */
const activeJobs = new Map();
/** @type {WeakMap<object, Job>} */
const lastJobsByTab = new WeakMap();
/** @type {Submission | undefined} */
let latestSubmission;

const getActiveTab = () => app.extensionManager.workflow.activeWorkflow;

export const getLastJob = () => lastJobsByTab.get(getActiveTab());

/** Stamp the copy of the workflow that is sent with the job, because tabs can share node ids and a workflow id. */
export function handleBeforeQueued() {
  const graph = getRootGraph();
  // Each TAG node in the graph calls this function.
  if (graph.extra?.tag_stamp) return;
  const stamp = Math.random().toString(36).slice(2);
  graph.extra = { ...graph.extra, tag_stamp: stamp };
  setTimeout(() => removeStamp(graph));
  // Deferred until the other widgets' callbacks have run, since they may change a seed.
  queueMicrotask(() => {
    latestSubmission = { tab: getActiveTab(), workflowId: graph.id, snapshots: { queued: takeSnapshot() } };
    pendingSubmissions.set(stamp, latestSubmission);
    const [oldestStamp] = pendingSubmissions.keys();
    if (pendingSubmissions.size > MAX_PENDING_SUBMISSIONS) pendingSubmissions.delete(oldestStamp);
  });
}

export function handleAfterQueued() {
  const snapshots = latestSubmission?.snapshots;
  removeStamp(getRootGraph());
  if (snapshots) queueMicrotask(() => (snapshots.afterQueue ??= takeSnapshot()));
}

/**
 * Also called on load: a saved image contains its job's stamp.
 * @param {Workflow} workflow
 */
export function removeStamp(workflow) {
  if (!workflow.extra?.tag_stamp) return;
  // The workflow that is being sent may share the old `extra` object.
  workflow.extra = { ...workflow.extra };
  delete workflow.extra.tag_stamp;
}

/**
 * @param {string} promptId
 * @returns {Promise<JobStatus>}
 */
export async function fetchJobStatus(promptId) {
  const response = await api.fetchApi(`/tag/reports/${encodeURIComponent(promptId)}?origin`);
  return response.ok ? response.json() : { state: "stopped", reports: [], complete: false, prompt: {} };
}

/** @param {JobStatus} status */
function takeSubmission(status) {
  // A job has no stamp if another pack delayed its serialization.
  const [stamp, submission] =
    [...pendingSubmissions].findLast(([stamp, { workflowId }]) =>
      status.stamp ? stamp === status.stamp : workflowId === status.workflow_id,
    ) ?? [];
  if (stamp) pendingSubmissions.delete(stamp);
  return submission;
}

async function refreshActiveJobs() {
  for (const promptId of activeJobs.keys()) {
    const status = await fetchJobStatus(promptId);
    const submission = activeJobs.get(promptId) ?? takeSubmission(status);
    if (submission?.tab) lastJobsByTab.set(submission.tab, { ...status, ...submission });
    if (submission && status.state === "running") activeJobs.set(promptId, submission);
    else activeJobs.delete(promptId);
  }
}

export function startJobTracking() {
  let lastRefresh = Promise.resolve();
  // "status" is sent after the history has received a job that has ended.
  for (const eventType of ["execution_start", "tag.report", "status"]) {
    api.addEventListener(eventType, ({ detail }) => {
      if (eventType === "execution_start" && pendingSubmissions.size) activeJobs.set(detail.prompt_id, undefined);
      lastRefresh = lastRefresh.then(refreshActiveJobs).catch(console.warn);
    });
  }
}
