// A DOM widget at the bottom of a node, which is rendered again whenever its state changes.

import { app } from "../../../scripts/app.js";
import { createDiv } from "../shared/dom.js";
import { getLocale } from "../shared/i18n.js";

/**
 * @template State
 * @typedef {object} PanelDefinition
 * @property {string} name
 * @property {number} minHeight
 * @property {(node: GraphNode, tick: object) => State} getState Returns JSON-serializable data. All panels of one poll
 * get the same `tick`, so it can be the key of a cache.
 * @property {(state: State, node: GraphNode) => Element[]} render
 */

/** @typedef {{ definition: PanelDefinition<any>, content: HTMLElement, height: number, renderedState?: string }} Panel */

const POLL_INTERVAL_MS = 200;
// The panel's own padding plus the frontend's margin around a DOM widget, in pixels.
const VERTICAL_SPACING = 30;
/** @type {WeakMap<GraphNode, Panel>} */
const panelsByNode = new WeakMap();
let panelCount = 0;

/**
 * @template State
 * @param {GraphNode} node
 * @param {PanelDefinition<State>} definition
 */
export function addPanel(node, definition) {
  const content = createDiv("");
  const element = createDiv(`tag-panel tag-${definition.name}`, content);
  const panel = { definition, content, height: definition.minHeight };
  // After an undo, Vue nodes would keep showing the old node's element if the name were the same.
  const widgetName = `tag_${definition.name}_${panelCount++}`;
  const options = { serialize: false, hideInPanel: true, getMinHeight: () => panel.height };
  const widget = node.addDOMWidget(widgetName, "tag_panel", element, options);
  // `options.serialize` excludes the widget from prompts, and this excludes it from saved workflows.
  widget.serialize = false;
  widget.label = "TAG";
  widget.onPointerDown = startNodeDrag;
  panelsByNode.set(node, panel);
  return widget;
}

/**
 * The classic canvas dispatches a pointerdown on a widget to that widget, and not to its node.
 * @param {CanvasPointer} pointer
 * @param {GraphNode} node
 * @param {GraphCanvas} canvas
 */
function startNodeDrag(pointer, node, canvas) {
  const [startX, startY] = node.pos;
  const { canvasX, canvasY } = pointer.eDown;
  pointer.onClick = (event) => canvas.processSelect(node, event);
  pointer.onDrag = (event) => {
    if (!node.pinned) node.pos = [startX + event.canvasX - canvasX, startY + event.canvasY - canvasY];
    node.setDirtyCanvas(true, true);
  };
  return true;
}

/** Poll the visible graph's panels, because no event covers every edit, undo and tab switch on every frontend. */
export function startPanelUpdates() {
  setInterval(() => {
    const tick = {};
    for (const node of app.canvas.graph?.nodes ?? []) updatePanel(node, tick);
  }, POLL_INTERVAL_MS);
}

/**
 * @param {GraphNode} node
 * @param {object} tick
 */
function updatePanel(node, tick) {
  const panel = panelsByNode.get(node);
  if (!panel) return;
  const state = panel.definition.getState(node, tick);
  const serializedState = JSON.stringify([getLocale(), state]);
  if (serializedState !== panel.renderedState) {
    panel.renderedState = serializedState;
    panel.content.replaceChildren(...panel.definition.render(state, node));
  }
  resizeToContent(panel, node);
}

/**
 * @param {Panel} panel
 * @param {GraphNode} node
 */
function resizeToContent(panel, node) {
  const isVisible = panel.content.offsetHeight > 0;
  const height = Math.max(panel.definition.minHeight, panel.content.offsetHeight + VERTICAL_SPACING);
  if (!isVisible || height === panel.height) return;
  panel.height = height;
  // Vue nodes resize automatically.
  const isClassicNode = panel.content.closest(".dom-widget") !== null;
  if (isClassicNode) node.setSize([node.size[0], Math.max(node.size[1], node.computeSize()[1])]);
  node.setDirtyCanvas(true, true);
}
