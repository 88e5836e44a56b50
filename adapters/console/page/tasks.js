// Her tasks and her actors', at every agent.

/** @import { Task } from "./api.js" */
import { call } from "./api.js";
import { action, byId, make, settle, showList, who } from "./dom.js";
import { linkTo } from "./place.js";
import { isUnfinished, latestFirst, STAGES, when } from "./words.js";

/** @param {Task[]} tasks */
export function showTasks(tasks) {
  const sorted = tasks
    .toSorted(latestFirst)
    .sort((one, other) => Number(isUnfinished(other.stage)) - Number(isUnfinished(one.stage)));
  // A row is not redrawn under her pointer for each chunk of a reply.
  const steady = sorted.map((task) => ({ ...task, approval: null, revision: 0 }));
  settle(showList(byId("tasks"), steady, row, byId("tasks-title")));
}

/** @param {Task} task */
function row(task) {
  const cancel = () => call("cancel", { agent: task.agent, task: task.id });
  const stage = make("span", `stage ${task.stage}`, make("span", "", STAGES[task.stage]));
  const [isOpen, ended] = [isUnfinished(task.stage), ` · ${when(task.at)}`];
  return make(
    "li",
    "task",
    linkTo(task, task.request || "No text"),
    make("p", "meta", who(task.actor), ` to ${task.agent}\u2002 `, stage, isOpen ? null : ended),
    isOpen ? action("Cancel", "cancel", cancel) : null,
  );
}
