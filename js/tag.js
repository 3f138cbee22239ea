// Registers the frontend extension.

import { app } from "../../scripts/app.js";
import { isComparable, openComparison } from "./compare/dialog.js";
import { createElement } from "./shared/dom.js";
import { loadMessages, translate } from "./shared/i18n.js";
import { removeStamp, startJobTracking } from "./reports/jobs.js";
import { startPanelUpdates } from "./panels/panel.js";
import { addReportPanel } from "./panels/report_panel.js";
import { addWindowPanel } from "./panels/window_panel.js";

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
