// Associates each job with the tab that queued it, and fetches its reports from the route in nodes/reports/.

import { api } from "../../../scripts/api.js";
import { getActiveTab, getRootGraph } from "../shared/graph.js";
import { HttpError, fetchJson, getErrorMessage } from "../shared/http.js";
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
 * @property {"running" | "finished" | "stopped" | "unavailable"} state
 * @property {string} [error] Why the state is "unavailable".
 * @property {Report[]} reports
 * @property {boolean} complete
 * @property {Prompt} prompt
 * @property {string | null} [workflow_id]
 * @property {string | null} [submission_id]
 */

/** @typedef {{ tab: object, workflowId: string, snapshots: import("./snapshot.js").JobSnapshots }} Submission */
/** @typedef {JobStatus & Submission} Job */

const MAX_SUBMISSION_COUNT = 1000;
// A job with this submission id belongs to no tab.
export const UNTRACKED_SUBMISSION_ID = "untracked";
/** @type {Map<string, Submission>} Submissions whose job has not started, by submission id. */
const pendingSubmissions = new Map();
/** @type {Map<string, Submission | undefined>} Jobs that have started and not ended, by prompt id. */
const activeJobs = new Map();
/** @type {Map<string, object>} */
const tabsByPromptId = new Map();
/** @type {WeakMap<object, Job>} */
const lastJobsByTab = new WeakMap();
/** @type {Submission | undefined} */
let latestSubmission;

export const getLastJob = () => lastJobsByTab.get(getActiveTab());

/** @param {string} promptId */
export const isJobOfOtherTab = (promptId) => (tabsByPromptId.get(promptId) ?? getActiveTab()) !== getActiveTab();

/** @param {Map<string, unknown>} map */
function evictOldestEntry(map) {
  const [oldestKey] = map.keys();
  if (map.size > MAX_SUBMISSION_COUNT) map.delete(oldestKey);
}

/** Put an id in the workflow that is sent with the job, because tabs can share node ids and a workflow id. */
export function handleBeforeQueued() {
  const graph = getRootGraph();
  // Each TAG node in the graph calls this function.
  if (graph.extra?.tag_submission_id) return;
  const submissionId = Math.random().toString(36).slice(2);
  graph.extra = { ...graph.extra, tag_submission_id: submissionId };
  setTimeout(() => removeSubmissionId(graph));
  // Deferred until the other widgets' callbacks have run, since they may change a seed.
  queueMicrotask(() => {
    latestSubmission = { tab: getActiveTab(), workflowId: graph.id, snapshots: { queued: takeSnapshot() } };
    pendingSubmissions.set(submissionId, latestSubmission);
    evictOldestEntry(pendingSubmissions);
  });
}

export function handleAfterQueued() {
  const snapshots = latestSubmission?.snapshots;
  removeSubmissionId(getRootGraph());
  if (snapshots) queueMicrotask(() => (snapshots.afterQueue ??= takeSnapshot()));
}

/**
 * Also called on load: a saved image contains its job's submission id.
 * @param {Pick<Workflow, "extra">} workflow
 */
export function removeSubmissionId(workflow) {
  if (!workflow.extra?.tag_submission_id) return;
  // The workflow that is being sent may share the old `extra` object.
  workflow.extra = { ...workflow.extra };
  delete workflow.extra.tag_submission_id;
}

/**
 * A failed request gives the state "unavailable", since it says nothing about the job.
 * @param {string} promptId
 * @returns {Promise<JobStatus>}
 */
export async function fetchJobStatus(promptId) {
  try {
    return await fetchJson(`/tag/reports/${encodeURIComponent(promptId)}?origin`);
  } catch (error) {
    const message = error instanceof HttpError ? `HTTP ${error.status}` : getErrorMessage(error);
    return { state: "unavailable", error: message, reports: [], complete: false, prompt: {} };
  }
}

/** @param {JobStatus} status */
function takeSubmission(status) {
  // A job has no submission id if another pack delayed its serialization.
  const [submissionId, submission] =
    [...pendingSubmissions].findLast(([id, { workflowId }]) =>
      status.submission_id ? id === status.submission_id : workflowId === status.workflow_id,
    ) ?? [];
  if (submissionId) pendingSubmissions.delete(submissionId);
  return submission;
}

/** @param {string} promptId */
async function refreshJob(promptId) {
  const status = await fetchJobStatus(promptId);
  const submission = activeJobs.get(promptId) ?? takeSubmission(status);
  const isUnavailable = status.state === "unavailable";
  // Without a response the job's tab is unknown. The newest submission that awaits its job is the likeliest.
  const owner = submission ?? (isUnavailable ? [...pendingSubmissions.values()].at(-1) : undefined);
  if (owner?.tab) lastJobsByTab.set(owner.tab, { ...status, ...owner });
  if (submission) tabsByPromptId.set(promptId, submission.tab);
  evictOldestEntry(tabsByPromptId);

  // A failed request is repeated on each event, until a later job starts.
  const needsRetry = isUnavailable && [...activeJobs.keys()].at(-1) === promptId;
  if (needsRetry || (submission && status.state === "running")) activeJobs.set(promptId, submission);
  else activeJobs.delete(promptId);
}

async function refreshActiveJobs() {
  for (const promptId of activeJobs.keys()) await refreshJob(promptId);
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
