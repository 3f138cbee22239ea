// Requests to the server. `api.fetchApi` adds the /api prefix to each route.

import { api } from "../../../scripts/api.js";

export class HttpError extends Error {
  /**
   * @param {string} route
   * @param {number} status
   */
  constructor(route, status) {
    super(`HTTP ${status}: ${route}`);
    this.status = status;
  }
}

/**
 * Return the parsed body, or throw an HttpError.
 * @param {string} route
 */
export async function fetchJson(route) {
  const response = await api.fetchApi(route);
  if (!response.ok) throw new HttpError(route.split("?")[0], response.status);
  return response.json();
}

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));
