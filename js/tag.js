// Registers the frontend extension.

import { app } from "../../scripts/app.js";
import { startRecordingAdvancedValues } from "./compare/advanced_values.js";
import { isComparable } from "./compare/branches.js";
import { openComparison } from "./compare/dialog.js";
import { startPanelUpdates } from "./panels/panel.js";
import { addReportPanel } from "./panels/report_panel.js";
import { addWindowPanel } from "./panels/window_panel.js";
import { removeSubmissionId, startJobTracking } from "./reports/jobs.js";
import { createElement } from "./shared/dom.js";
import { loadMessages, translate } from "./shared/i18n.js";

const STYLESHEETS = ["shared/shared.css", "panels/panels.css", "compare/dialog.css", "viewer/viewer.css"];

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
    for (const path of STYLESHEETS) {
      document.head.append(createElement("link", { rel: "stylesheet", href: new URL(path, import.meta.url).href }));
    }
    startJobTracking();
    startRecordingAdvancedValues();
    await loadMessages();
    startPanelUpdates();
  },
  beforeConfigureGraph: removeSubmissionId,
  getNodeMenuItems(node) {
    return isComparable(node) ? [{ content: translate("compare.title"), callback: () => openComparison(node) }] : [];
  },
  nodeCreated(node) {
    if (node.comfyClass === "TAGWindow") addWindowPanel(node);
    else if (appliesRule(node)) addReportPanel(node);
  },
});
