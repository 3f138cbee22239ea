// The strip of variants, with Weaker, Stronger and Use this.

import { createButton, createDiv, createElement } from "../shared/dom.js";
import { translate } from "../shared/i18n.js";

/** @import { Comparison, Variant } from "../compare/comparison.js" */

/**
 * @typedef {object} StripCallbacks
 * @property {(variant: Variant) => void} select
 * @property {() => void} close
 * @property {(error: unknown) => void} showError
 */

export class Strip {
  #cardList = createDiv("tag-thumbnails tag-strip");
  /** @type {Map<Variant, { button: HTMLButtonElement, thumbnail: HTMLImageElement, caption: HTMLElement }>} */
  #cards = new Map();
  #weakerButton = createButton(translate("viewer.weaker"), () => this.#runNextAmount(-1));
  #strongerButton = createButton(translate("viewer.stronger"), () => this.#runNextAmount(1));
  #useButton = createButton(translate("viewer.use"), () => this.#useSelection());
  #status = createDiv("tag-row tag-note");
  #isRunning = false;
  #comparison;
  #signal;
  #callbacks;
  #selection;

  /**
   * @param {Comparison} comparison
   * @param {AbortSignal} signal Cancels a running job.
   * @param {StripCallbacks} callbacks
   */
  constructor(comparison, signal, callbacks) {
    this.#comparison = comparison;
    this.#signal = signal;
    this.#callbacks = callbacks;
    this.#selection = comparison.variants[1];
    const buttons = createDiv("tag-row", this.#weakerButton, this.#strongerButton, this.#useButton);
    this.element = createDiv("tag-row", this.#cardList, createDiv("tag-actions", buttons, this.#status));
    if (!comparison.isAdjustable) this.#status.append(translate("viewer.not_adjustable"));
  }

  /** @param {Variant} variant */
  setSelection(variant) {
    this.#selection = variant;
    for (const other of this.#comparison.variants) this.#getCard(other).button.ariaPressed = `${other === variant}`;
    this.#updateButtons();
  }

  /**
   * @param {Variant} variant
   * @param {string} imageUrl
   * @param {string} caption
   */
  updateCard(variant, imageUrl, caption) {
    const card = this.#getCard(variant);
    card.thumbnail.src = imageUrl;
    card.caption.textContent = caption;
  }

  /** @param {Variant} variant */
  #getCard(variant) {
    const existingCard = this.#cards.get(variant);
    if (existingCard) return existingCard;
    const [thumbnail, caption] = [createElement("img", { alt: "" }), createDiv("tag-note")];
    const text = createDiv("", createDiv("tag-heading", variant.label), caption);
    const button = createElement("button", { className: "tag-thumbnail" }, thumbnail, text);
    button.onclick = () => this.#callbacks.select(variant);
    this.#cardList.insertBefore(button, this.#cardList.children[this.#comparison.variants.indexOf(variant)] ?? null);
    this.#cards.set(variant, { button, thumbnail, caption });
    return { button, thumbnail, caption };
  }

  #updateButtons() {
    /** @param {-1 | 1} direction */
    const canRun = (direction) => !this.#isRunning && this.#comparison.findNextAmount(this.#selection, direction);
    this.#weakerButton.disabled = !canRun(-1);
    this.#strongerButton.disabled = !canRun(1);
    this.#useButton.disabled = !this.#comparison.isAdjustable || this.#selection.amount === 0;
  }

  #useSelection() {
    this.#comparison.writeToCanvas(this.#selection);
    this.#callbacks.close();
  }

  /** @param {-1 | 1} direction */
  async #runNextAmount(direction) {
    const amount = this.#comparison.findNextAmount(this.#selection, direction);
    if (amount === undefined) return;
    const abortController = new AbortController();
    const signal = AbortSignal.any([this.#signal, abortController.signal]);
    const stateText = createDiv("", translate("compare.queued"));
    /** @param {string} state */
    const onState = (state) =>
      (stateText.textContent = translate(state === "queued" ? "compare.queued" : "status.running"));
    const cancelButton = createButton(translate("compare.cancel"), () => abortController.abort());
    this.#status.replaceChildren(stateText, createElement("progress", {}), cancelButton);
    this.#isRunning = true;
    this.#updateButtons();
    try {
      this.#callbacks.select(await this.#comparison.runAmount(amount, { signal, onState }));
    } catch (error) {
      if (!signal.aborted) this.#callbacks.showError(error);
    }
    this.#status.replaceChildren();
    this.#isRunning = false;
    this.#updateButtons();
  }
}
