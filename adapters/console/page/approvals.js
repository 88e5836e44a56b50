// What waits for her, from any conversation: calls to approve, questions, and connections to make.

/** @import { Approval, Choice, Task } from "./api.js" */
import { alertTo } from "./alerts.js";
import { call } from "./api.js";
import { box, describe } from "./call.js";
import { showConnections } from "./connections.js";
import { action, button, byId, exact, make, settle, showList, who } from "./dom.js";
import { linkTo } from "./place.js";
import { form } from "./question.js";
import { latestFirst, when } from "./words.js";

/** @typedef {(decision: {approved: boolean, choice?: string, answer?: object}) => Promise<unknown>} Decide */

/** @param {Task[]} tasks */
export function showApprovals(tasks) {
  const oldestFirst = tasks.toSorted(latestFirst).reverse();
  // A card is not redrawn, with what she has typed in it, when only its task is written.
  const waiting = oldestFirst.flatMap((task) =>
    task.approval ? { ...task.approval, task: { ...task, approval: null, revision: 0 } } : [],
  );
  settle(showList(byId("approvals"), waiting, card, byId("scroller")));
  byId("waiting").hidden = waiting.length === 0;
  byId("waiting-title").dataset.count = waiting.length > 1 ? String(waiting.length) : "";
  alertTo(waiting.map(({ id }) => id));
}

/** @param {Approval & {task: Task}} approval */
function card({ id, wants, expires, task }) {
  /** @type {Decide} */
  const decide = (decision) =>
    call("decide", { agent: task.agent, task: task.id, approval: id, ...decision });
  const cancel = () => call("cancel", { agent: task.agent, task: task.id });
  const actions = make("div", "actions", make("span", "meta", `Expires ${when(expires)}`));
  const body = [];
  if ("call" in wants) {
    body.push(box(make("h3", "", exact(wants.call.title)), ...describe(wants.call)));
    actions.append(...choices(wants.choices, decide));
  } else if ("question" in wants) {
    const { element, answer } = form(wants.question, wants.schema);
    const send = action("Answer", "approve", () => decide({ approved: true, answer: answer() }));
    element.addEventListener("submit", (event) => {
      event.preventDefault();
      send.click();
    });
    body.push(box(element));
    actions.append(
      action("Decline", "", () => decide({ approved: false })),
      send,
    );
  } else {
    body.push(
      make("p", "", "It needs your connection ", make("strong", "", exact(wants.connection)), "."),
    );
    const connect = button("Connect", "approve", () =>
      showConnections({ name: wants.connection, actor: wants.actor }),
    );
    actions.append(action("Cancel", "", cancel), connect);
  }
  const origin = [
    who(task.actor),
    ` to ${task.agent}: `,
    linkTo(task, task.request || "Open the conversation"),
  ];
  return make("li", "approval", make("p", "origin", ...origin), ...body, actions);
}

/** The agent's choices, with the plain two under their usual names. @param {Choice[]} offered @param {Decide} decide */
function choices(offered, decide) {
  const once = offered.filter(({ approves, always }) => approves && !always);
  const others = offered.filter((choice) => choice.always || (choice.approves && once.length > 1));
  const buttons = others.map(({ id, label, approves, always }) => {
    // The label is the agent's, and must not pass for less than it is.
    const words = `${approves ? "Approve" : "Reject"}${always ? " from now on" : ""}: ${label}`;
    return action(words, "", () => decide({ approved: approves, choice: id }));
  });
  buttons.push(action("Reject", "", () => decide({ approved: false })));
  if (offered.length === 0 || once.length === 1) {
    buttons.push(
      action("Approve", "approve", () => decide({ approved: true, choice: once[0]?.id })),
    );
  }
  const canApprove = offered.length === 0 || offered.some(({ approves }) => approves);
  return canApprove
    ? buttons
    : [make("span", "meta", "It offers no way to approve only this call."), ...buttons];
}
