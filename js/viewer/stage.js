// Shows two images in one of four modes, with one zoom and one pan for both. viewer.css lays out each mode.

import { createButton, createDiv, createElement, createSlider, setPressedButton } from "../shared/dom.js";
import { translate } from "../shared/i18n.js";

const MODES = ["wipe", "side_by_side", "flip", "difference"];
const DIFFERENCE_GAINS = [2, 8, 32];
const DEFAULT_GAIN = 8;
const MAX_PIXEL_SIZE = 64;
const ZOOM_PER_WHEEL_PIXEL = 0.003;
const WHEEL_LINE_PIXELS = 30;
const MAX_CLICK_DISTANCE = 4;
// From this size on screen, in CSS pixels, interpolation would hide an image's own pixels.
const MIN_PIXELATED_SIZE = 2;

/** @type {(value: number, min: number, max: number) => number} */
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export class Stage {
  #panes = [createDiv("tag-pane tag-left"), createDiv("tag-pane tag-right")];
  #wipeLine = createDiv("tag-wipe-line");
  #wipeSlider = createSlider(translate("viewer.wipe_position"), 100, 50);
  #flipLabel = createDiv("tag-flip-label");
  #message = createDiv("tag-message");
  #surface = createDiv("tag-surface", ...this.#panes, this.#wipeLine);
  #modeButtons = MODES.map((mode) => createButton(translate(`viewer.${mode}`), () => this.#setMode(mode)));
  #zoomLabel = createDiv("tag-note tag-zoom");
  element = createDiv("tag-stage", this.#surface, this.#wipeSlider, this.#flipLabel, this.#message);

  #mode = MODES[0];
  #flipIndex = 1;
  #labels = ["", ""];
  #imageSize = [1, 1];
  /** @type {number | undefined} CSS pixels for each image pixel. Undefined fits the image to its pane. */
  #chosenScale;
  /** The point of the image at the center of each pane, in fractions of its size. */
  #center = [0.5, 0.5];

  constructor() {
    const gainOptions = DIFFERENCE_GAINS.map((gain) => new Option(`×${gain}`, `${gain}`, false, gain === DEFAULT_GAIN));
    this.gainSelect = createElement("select", { ariaLabel: translate("viewer.gain") }, ...gainOptions);
    this.toolbar = createDiv(
      "tag-row tag-toolbar",
      ...this.#modeButtons,
      this.gainSelect,
      createDiv("tag-spacer"),
      this.#zoomLabel,
      createButton(translate("viewer.fit"), () => this.#setScale(undefined)),
      createButton(translate("viewer.full_size"), () => this.#setScale(1)),
    );
    this.#wipeSlider.step = "any";
    this.#wipeSlider.oninput = this.gainSelect.onchange = () => this.#update();
    this.#surface.onpointerdown = (event) => this.#startDrag(event);
    this.#surface.onwheel = (event) => this.#zoomAtPointer(event);
    new ResizeObserver(() => this.#update()).observe(this.#panes[0]);
    this.#setMode(this.#mode);
  }

  /**
   * @param {HTMLImageElement[]} images The left and the right one, decoded.
   * @param {string[]} labels
   */
  showImages(images, labels) {
    this.#panes.forEach((pane, index) => pane.replaceChildren(Object.assign(images[index], { alt: labels[index] })));
    this.#labels = labels;
    this.#imageSize = [images[1].naturalWidth, images[1].naturalHeight];
    this.#update();
  }

  /** @param {Element[]} elements These replace the images, unless there are none. */
  showMessage(elements) {
    this.#message.replaceChildren(...elements);
  }

  flip() {
    this.#flipIndex = 1 - this.#flipIndex;
    this.#setMode("flip");
  }

  /** @param {string} mode */
  #setMode(mode) {
    this.#mode = this.element.dataset.mode = mode;
    setPressedButton(this.#modeButtons, MODES.indexOf(mode));
    this.gainSelect.hidden = mode !== "difference";
    this.#update();
  }

  /** @param {number | undefined} scale */
  #setScale(scale) {
    this.#chosenScale = scale;
    this.#update();
  }

  get #paneSize() {
    return [this.#panes[0].clientWidth, this.#panes[0].clientHeight];
  }

  get #fitScale() {
    return Math.min(...this.#paneSize.map((length, axis) => length / this.#imageSize[axis]));
  }

  get #scale() {
    return this.#chosenScale ?? this.#fitScale;
  }

  /** The width of the part of the image that is in view. The wipe's position is a percentage of it. */
  get #visibleWidth() {
    return Math.min(this.#paneSize[0], this.#imageSize[0] * this.#scale);
  }

  #update() {
    const scale = this.#scale;
    if (!scale) return;
    const paneSize = this.#paneSize;
    const size = this.#imageSize.map((length) => length * scale);
    this.#center = this.#center.map((center, axis) => {
      const margin = Math.min(paneSize[axis] / size[axis] / 2, 0.5);
      return clamp(center, margin, 1 - margin);
    });
    const [left, top] = this.#center.map((center, axis) => Math.round(paneSize[axis] / 2 - center * size[axis]));
    const wipe = paneSize[0] / 2 + (this.#wipeSlider.valueAsNumber / 100 - 0.5) * this.#visibleWidth;
    const lengths = { left, top, width: size[0], height: size[1], wipe, "visible-width": this.#visibleWidth };
    for (const [name, length] of Object.entries(lengths))
      this.element.style.setProperty(`--tag-${name}`, `${length}px`);
    this.element.style.setProperty("--tag-gain", this.gainSelect.value);
    this.element.classList.toggle("tag-pixelated", scale >= MIN_PIXELATED_SIZE);
    this.element.classList.toggle("tag-zoomed", scale > this.#fitScale);
    this.element.dataset.flip = `${this.#flipIndex}`;
    this.#flipLabel.textContent = this.#labels[this.#flipIndex];
    this.#zoomLabel.textContent = translate("viewer.zoom", { percent: Math.round(100 * scale) });
  }

  /** @param {WheelEvent} event */
  #zoomAtPointer(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PIXELS);
    const [minScale, maxScale] = [Math.min(this.#fitScale, 1), Math.max(this.#fitScale, MAX_PIXEL_SIZE)];
    const scale = clamp(this.#scale * Math.exp(-pixels * ZOOM_PER_WHEEL_PIXEL), minScale, maxScale);
    const box = (this.#panes.find((pane) => pane === event.target) ?? this.#panes[0]).getBoundingClientRect();
    const offset = [event.clientX - box.left - box.width / 2, event.clientY - box.top - box.height / 2];
    // The point of the image under the pointer stays there.
    this.#pan(offset.map((length) => length * (this.#scale / scale - 1)));
    this.#setScale(scale);
  }

  /** @param {number[]} movement In CSS pixels. */
  #pan(movement) {
    this.#center = this.#center.map((center, axis) => center - movement[axis] / (this.#imageSize[axis] * this.#scale));
  }

  /** @param {number} clientX */
  #moveWipe(clientX) {
    const { left, width } = this.#surface.getBoundingClientRect();
    this.#wipeSlider.valueAsNumber = 50 + (100 * (clientX - left - width / 2)) / this.#visibleWidth;
  }

  /**
   * A drag moves the wipe, or pans a zoomed image unless it starts on the line. In flip mode, a click flips.
   * @param {PointerEvent} startEvent
   */
  #startDrag(startEvent) {
    if (startEvent.button !== 0) return;
    const movesWipe = this.#mode === "wipe" && (startEvent.target === this.#wipeLine || this.#scale <= this.#fitScale);
    let lastEvent = startEvent;
    /** @param {PointerEvent} event */
    const handleMove = (event) => {
      if (movesWipe) this.#moveWipe(event.clientX);
      else this.#pan([event.clientX - lastEvent.clientX, event.clientY - lastEvent.clientY]);
      lastEvent = event;
      this.#update();
    };
    this.#surface.setPointerCapture(startEvent.pointerId);
    this.#surface.onpointermove = handleMove;
    this.#surface.onpointerup = this.#surface.onpointercancel = ({ clientX, clientY }) => {
      this.#surface.onpointermove = this.#surface.onpointerup = this.#surface.onpointercancel = null;
      const distance = Math.hypot(clientX - startEvent.clientX, clientY - startEvent.clientY);
      if (this.#mode === "flip" && distance <= MAX_CLICK_DISTANCE) this.flip();
    };
    handleMove(startEvent);
  }
}
