// Runs a simulation as a job on the server.

import { ApiError, call, get } from "../api.js";

const POLL_MS = 300;

/** The result, or null if `signal` was aborted, which cancels the job. */
export async function simulate(body, onProgress, signal) {
  let job = await call("POST", "simulate", { body, headers: { Prefer: "respond-async" } });
  while (job.state === "queued" || job.state === "running") {
    if (signal.aborted) return call("DELETE", `jobs/${job.id}`);
    onProgress(job.progress);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    job = await get(`jobs/${job.id}`);
  }
  if (job.error) throw new ApiError(job.error.detail, 0, job.error.code);
  return job.result;
}
