// The "Compare off and on" action and its dialog.

import { createButton, createDiv, createElement } from "../shared/dom.js";
import { findNode } from "../shared/graph.js";
import { getErrorMessage } from "../shared/http.js";
import { translate } from "../shared/i18n.js";
import { Viewer } from "../viewer/viewer.js";
import { findComparableIds, isSwitchedOff } from "./branches.js";
import { Comparison } from "./comparison.js";
import { createShownPrompt } from "./shown_prompt.js";

/** @typedef {ReturnType<typeof openDialog>} Dialog */

function openDialog() {
  const title = translate("compare.title");
  const content = createElement("div", { className: "tag-content", tabIndex: -1 });
  const closeButton = createButton(translate("compare.close"), () => element.close());
  const header = createDiv("tag-row", createElement("h2", {}, title), closeButton);
  const element = createElement("dialog", { className: "tag-dialog", ariaLabel: title }, header, content);
  const abortController = new AbortController();
  element.onclose = () => {
    abortController.abort();
    element.remove();
  };
  // The frontend's shortcuts, such as Delete, would edit the graph behind the dialog.
  element.onkeydown = (event) => event.stopPropagation();
  // A focused button that is removed or disabled would leave the focus, and so the key events, to the frontend.
  new MutationObserver(() => {
    if (!element.querySelector(":focus:not(:disabled)")) content.focus();
  }).observe(content, { subtree: true, childList: true, attributeFilter: ["disabled"] });
  // On closing, a dialog returns the focus to the element that had it. Space would then press Compare again.
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  document.body.append(element);
  element.showModal();
  return { element, content, closeButton, signal: abortController.signal };
}

/**
 * Return the ids of the nodes to vary, with `node`'s first. If there are other TAG nodes, the user chooses.
 * @param {GraphNode} node
 * @param {Prompt} prompt
 * @param {Dialog} dialog
 * @returns {Promise<string[]>}
 */
async function chooseTagIds(node, prompt, { content }) {
  if (!Object.keys(prompt).some((id) => findNode(id) === node)) throw new Error(translate("compare.inactive"));
  const comparableIds = findComparableIds(prompt);
  // A node in a subgraph has one id for each instance of that subgraph.
  const ownIds = comparableIds.filter((id) => findNode(id) === node);
  if (!ownIds.length) throw new Error(translate("compare.no_result"));
  if (ownIds.length === comparableIds.length) return ownIds;

  const allIds = [...new Set([...ownIds, ...comparableIds])];
  const count = allIds.length;
  return new Promise((resolve) => {
    const allButton = createButton(translate("compare.all_nodes", { count }), () => resolve(allIds));
    const ownButton = createButton(translate("compare.this_node"), () => resolve(ownIds));
    content.replaceChildren(
      createDiv("", translate("compare.choose", { count })),
      createDiv("tag-row", allButton, ownButton),
    );
  });
}

/**
 * @param {GraphNode} node
 * @param {Dialog} dialog
 */
async function runComparison(node, dialog) {
  const { prompt, workflow } = await createShownPrompt();
  const tagIds = await chooseTagIds(node, prompt, dialog);
  if (tagIds.every((id) => isSwitchedOff(prompt[id]))) throw new Error(translate("compare.already_off"));

  /** @param {string} state */
  const onState = (state) =>
    dialog.content.replaceChildren(translate(`compare.${state}`), createElement("progress", {}));
  dialog.closeButton.textContent = translate("compare.cancel");
  onState("queued");
  // Otherwise Space would press Cancel.
  dialog.content.focus();
  const comparison = new Comparison(prompt, workflow, tagIds);
  await comparison.runOffAndOn({ signal: dialog.signal, onState });
  return comparison;
}

/** @param {GraphNode} node */
export async function openComparison(node) {
  const dialog = openDialog();
  try {
    const viewer = new Viewer(await runComparison(node, dialog), dialog.element, dialog.signal);
    dialog.closeButton.before(viewer.toolbar);
    dialog.content.replaceChildren(viewer.element);
  } catch (error) {
    dialog.content.replaceChildren(createDiv("tag-warning", getErrorMessage(error)));
  }
  dialog.closeButton.textContent = translate("compare.close");
}

/** @param {GraphNode} node */
export function createCompareButton(node) {
  const button = createButton(translate("compare.title"), () => openComparison(node));
  // Otherwise a Vue node captures the pointer to start a drag, and the button gets no click.
  button.onpointerdown = (event) => event.stopPropagation();
  return button;
}
