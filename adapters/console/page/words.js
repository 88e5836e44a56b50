// How stages, times and errors are put.

/** @import { Stage } from "./api.js" */
import { Refusal } from "./api.js";

/** @type {Record<Stage, string>} */
export const STAGES = {
  submitted: "Queued",
  working: "Working",
  "input-required": "Waiting",
  "auth-required": "Waiting",
  completed: "Done",
  failed: "Failed",
  canceled: "Cancelled",
  rejected: "Declined",
};

/** @param {Stage} stage */
export function isRunning(stage) {
  return stage === "submitted" || stage === "working";
}

/** @param {Stage} stage */
export function isUnfinished(stage) {
  return isRunning(stage) || stage === "input-required" || stage === "auth-required";
}

/** The time if it is today, or else the day. @param {string} instant */
export function when(instant) {
  const date = new Date(instant);
  const isThisYear = date.getFullYear() === new Date().getFullYear();
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString([], { timeStyle: "short" })
    : date.toLocaleDateString([], {
        month: "short",
        day: "numeric",
        year: isThisYear ? undefined : "numeric",
      });
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  const figure = (bytes / 1000 ** power).toLocaleString([], { maximumFractionDigits: 1 });
  return `${figure} ${["B", "kB", "MB", "GB"][power]}`;
}

/** @param {{at: string}} one @param {{at: string}} other */
export function latestFirst(one, other) {
  return Number(one.at < other.at) - Number(one.at > other.at);
}

/** @param {unknown} error */
export function explain(error) {
  if (typeof error === "string") return error;
  return error instanceof Refusal ? error.message : "The server cannot be reached.";
}
