// Registers the frontend extension.

import { app } from "../../scripts/app.js";
import { isComparable, openComparison } from "./comparison.js";
import { createElement } from "./dom.js";
import { loadMessages, translate } from "./i18n.js";
import { removeStamp, startJobTracking } from "./jobs.js";
import { startPanelUpdates } from "./panel.js";
import { addReportPanel } from "./report_panel.js";
import { addWindowPanel } from "./window_curve.js";

/**
 * Every node that applies a rule has a window input.
 * @param {GraphNode} node
 */
function appliesRule(node) {
  return node.comfyClass?.startsWith("TAG") && node.inputs.some(({ type }) => type === "TAG_WINDOW");
}

app.registerExtension({
  name: "TAG.panels",
  async setup() {
    document.head.append(createElement("link", { rel: "stylesheet", href: new URL("tag.css", import.meta.url).href }));
    startJobTracking();
    await loadMessages();
    startPanelUpdates();
  },
  beforeConfigureGraph: removeStamp,
  getNodeMenuItems(node) {
    return isComparable(node) ? [{ content: translate("compare.title"), callback: () => openComparison(node) }] : [];
  },
  nodeCreated(node) {
    if (node.comfyClass === "TAGWindow") addWindowPanel(node);
    else if (appliesRule(node)) addReportPanel(node);
  },
});
