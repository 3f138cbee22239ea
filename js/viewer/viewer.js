// Shows two variants of a comparison, and holds which variants, output and image those are.

import { listSeeds } from "../compare/branches.js";
import { createFileName, createImageBlob } from "../compare/export.js";
import { createButton, createDiv, createElement, downloadBlob } from "../shared/dom.js";
import { getNodeLabel } from "../shared/graph.js";
import { getErrorMessage } from "../shared/http.js";
import { translate } from "../shared/i18n.js";
import { createBatchControls } from "./batch_controls.js";
import { areImagesEqual, loadImage, loadPixels } from "./images.js";
import { measureChange } from "./metrics.js";
import { Stage } from "./stage.js";
import { Strip } from "./strip.js";
import { addsClipping, createChangeLine, createIdenticalMessage, createReportLines, describeSize } from "./summary.js";
import { createVideoControls } from "./video_controls.js";

/** @import { Comparison, Variant } from "../compare/comparison.js" */
/** @import { Change } from "./metrics.js" */

const SIDES = ["left", "right"];
const FLIP_KEY = "f";

export class Viewer {
  #stage = new Stage();
  #sideSelects = SIDES.map((side) => createElement("select", { ariaLabel: translate(`viewer.${side}`) }));
  #saveButtons = SIDES.map((_, sideIndex) => createButton("", () => this.#saveImage(sideIndex)));
  #outputSelect = createElement("select", { ariaLabel: translate("viewer.output") });
  #mediaControls = createDiv("");
  #changeLines = createDiv("tag-changes");
  #reportLines = createDiv("tag-reports");
  #errorLine = createDiv("tag-warning");
  /** @type {ReturnType<typeof createVideoControls> | undefined} */
  #videoControls;
  #comparison;
  #strip;

  /** @type {Variant[]} The left and the right variant. */
  #pair;
  #imageIndex = 0;
  #isPlaying = false;
  /** @type {Map<string, Promise<HTMLImageElement>>} By URL. Retained, so that a second loop needs no requests. */
  #images = new Map();
  /** @type {Map<string, Change>} By URL. */
  #changes = new Map();
  /** Each is aborted when its subject is replaced, so that a slow load can't overwrite a later one. */
  #pairController = new AbortController();
  #imageController = new AbortController();

  /**
   * @param {Comparison} comparison
   * @param {HTMLDialogElement} dialog
   * @param {AbortSignal} signal Aborted when the dialog closes.
   */
  constructor(comparison, dialog, signal) {
    this.#comparison = comparison;
    this.#pair = [...comparison.variants];
    this.#strip = new Strip(comparison, signal, {
      select: (variant) => this.#selectVariant(1, variant),
      close: () => dialog.close(),
      showError: (error) => this.#showError(error),
    });
    this.#outputSelect.append(...comparison.outputIds.map((id) => new Option(getNodeLabel(id))));
    this.#outputSelect.hidden = comparison.outputIds.length === 1;
    this.#outputSelect.onchange = () => this.#showOutput();
    const [leftControls, rightControls] = this.#sideSelects.map((select, sideIndex) => {
      select.onchange = () => this.#selectVariant(sideIndex, comparison.variants[select.selectedIndex]);
      return createDiv("tag-row", select, this.#saveButtons[sideIndex]);
    });
    this.toolbar = this.#stage.toolbar;
    this.element = createDiv(
      "tag-viewer",
      createDiv("tag-sides", leftControls, this.#outputSelect, rightControls),
      this.#stage.element,
      this.#mediaControls,
      this.#strip.element,
      createDiv("tag-summary", this.#errorLine, this.#changeLines, this.#reportLines),
    );

    dialog.addEventListener("keydown", (event) => this.#handleKey(event));
    signal.addEventListener("abort", () => {
      this.#videoControls?.close();
      this.#pairController.abort();
      this.#imageController.abort();
    });
    this.#showOutput();
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    if (event.key.toLowerCase() !== FLIP_KEY || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.#stage.flip();
  }

  /** @param {Variant} variant */
  #getResult(variant) {
    return variant.results[this.#outputSelect.selectedIndex];
  }

  /** @param {Variant} variant */
  #getImageUrl(variant) {
    const { imageUrls } = this.#getResult(variant);
    return imageUrls[Math.min(this.#imageIndex, imageUrls.length - 1)];
  }

  #listSeeds() {
    return listSeeds(this.#comparison.prompt, this.#comparison.outputIds[this.#outputSelect.selectedIndex]);
  }

  /** @param {unknown} error */
  #showError(error) {
    this.#errorLine.textContent = getErrorMessage(error);
  }

  /**
   * Choosing the other side's variant swaps the two.
   * @param {number} sideIndex
   * @param {Variant} variant
   */
  #selectVariant(sideIndex, variant) {
    this.#pair = this.#pair[1 - sideIndex] === variant ? this.#pair.toReversed() : this.#pair.with(sideIndex, variant);
    this.#showPair();
  }

  #showOutput() {
    const { imageUrls, frameRate } = this.#getResult(this.#pair[1]);
    /** @type {(index: number, isPlaying?: boolean) => Promise<void>} */
    const showFrame = (index, isPlaying = false) => {
      this.#imageIndex = index;
      this.#isPlaying = isPlaying;
      return this.#showImage();
    };
    this.#videoControls?.close();
    this.#videoControls = undefined;
    this.#mediaControls.replaceChildren();
    if (imageUrls.length > 1 && frameRate) {
      const showError = (/** @type {unknown} */ error) => this.#showError(error);
      this.#videoControls = createVideoControls(imageUrls.length, frameRate, { showFrame, showError });
      this.#mediaControls.append(this.#videoControls.element);
    } else if (imageUrls.length > 1) this.#mediaControls.append(createBatchControls(imageUrls, showFrame));
    this.#imageIndex = 0;
    this.#isPlaying = false;
    this.#showPair();
  }

  #showPair() {
    this.#pairController.abort();
    this.#pairController = new AbortController();
    this.#errorLine.replaceChildren();
    this.#pair.forEach((variant, sideIndex) => {
      const options = this.#comparison.variants.map(
        (other) => new Option(other.label, other.label, false, other === variant),
      );
      this.#sideSelects[sideIndex].replaceChildren(...options);
      this.#saveButtons[sideIndex].textContent = translate("viewer.save", { label: variant.label });
    });
    this.#strip.setSelection(this.#pair[1]);
    const sides = this.#pair.map((variant) => ({ label: variant.label, result: this.#getResult(variant) }));
    this.#videoControls?.setSides(sides);

    const onResult = sides[this.#pair[1].amount ? 1 : 0].result;
    const seeds = this.#listSeeds().join(", ");
    const seedLines = seeds ? [createDiv("tag-note", translate("viewer.seed", { seeds }))] : [];
    this.#reportLines.replaceChildren(...createReportLines(onResult), ...seedLines);

    const [leftUrls, rightUrls] = sides.map(({ result }) => result.imageUrls);
    const hasImages = leftUrls.length > 0 && rightUrls.length > 0;
    this.#stage.showMessage(hasImages ? [] : [createDiv("tag-warning", translate("viewer.no_images"))]);
    this.#showImage();
    if (!hasImages) return;
    const { signal } = this.#pairController;
    areImagesEqual(leftUrls, rightUrls, signal).then(
      (areEqual) => areEqual && this.#stage.showMessage(createIdenticalMessage(onResult)),
      () => this.#showError(translate("viewer.load_failed")),
    );
  }

  async #showImage() {
    this.#imageController.abort();
    const { signal } = (this.#imageController = new AbortController());
    const urls = this.#pair.map((variant) => this.#getImageUrl(variant));
    // The figures of a playing video would be unreadable, and measuring would drop frames.
    this.#changeLines.ariaBusy = "true";
    if (!urls.every(Boolean)) return;
    try {
      for (const url of urls) this.#images.set(url, this.#images.get(url) ?? loadImage(url));
      // Both are swapped in together, so that the two sides never show different frames.
      const images = await Promise.all(urls.flatMap((url) => this.#images.get(url) ?? []));
      if (signal.aborted) return;
      const labels = this.#pair.map(({ label }) => label);
      this.#stage.showImages(images, labels);
      if (!this.#isPlaying) await this.#showChanges(signal);
    } catch {
      for (const url of urls) this.#images.delete(url);
      this.#showError(translate("viewer.load_failed"));
    }
  }

  /** @param {AbortSignal} signal */
  async #showChanges(signal) {
    const [off, ...onVariants] = this.#comparison.variants;
    const offUrl = this.#getImageUrl(off);
    /** @type {Map<Variant, Element>} */
    const lines = new Map();
    let offPixels;
    this.#strip.updateCard(off, offUrl, "");
    for (const variant of onVariants.filter((variant) => this.#getImageUrl(variant))) {
      const url = this.#getImageUrl(variant);
      const change =
        this.#changes.get(url) ?? measureChange(await loadPixels(url), (offPixels ??= await loadPixels(offUrl)));
      this.#changes.set(url, change);
      if (signal.aborted) return;
      this.#strip.updateCard(variant, url, (addsClipping(change) ? "⚠ " : "") + describeSize(change));
      lines.set(variant, createChangeLine(variant.label, change));
    }
    this.#changeLines.replaceChildren(...this.#pair.flatMap((variant) => lines.get(variant) ?? []));
    this.#changeLines.ariaBusy = "false";
  }

  /** @param {number} sideIndex */
  async #saveImage(sideIndex) {
    const variant = this.#pair[sideIndex];
    const seedParts = this.#listSeeds().map((seed) => `seed ${seed}`);
    const indexParts = this.#getResult(variant).imageUrls.length > 1 ? [`${this.#imageIndex + 1}`] : [];
    try {
      const blob = await createImageBlob(this.#getImageUrl(variant), this.#comparison.prompt, variant.overrides);
      downloadBlob(blob, createFileName([variant.label, ...seedParts.slice(0, 1), ...indexParts]));
    } catch (error) {
      this.#showError(error);
    }
  }
}
