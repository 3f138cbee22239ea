// Shows the off and on results under a wipe, with controls for a batch or a video.

import { createButton, createDiv, createElement } from "../shared/dom.js";
import { translate } from "../shared/i18n.js";

/** @import { Variant } from "../compare/job.js" */
/** @typedef {Record<"off" | "on", Variant>} Variants */
/** @typedef {(index: number) => Promise<void>} ShowImage */

const SIDES = /** @type {const} */ (["off", "on"]);

/**
 * @param {string} label
 * @param {number} max
 * @param {number} value
 */
function createSlider(label, max, value) {
  return createElement("input", { type: "range", ariaLabel: label, min: "0", max: `${max}`, value: `${value}` });
}

/** Return a scrollable viewport whose `layers` are divided by a draggable vertical line. */
function createWipe() {
  const layers = createDiv("tag-layers");
  const viewport = createDiv("tag-viewport", layers);
  const slider = createSlider(translate("compare.wipe"), 100, 50);
  slider.step = "0.1";
  const labels = createDiv("tag-sides", ...SIDES.map((side) => createDiv("", translate(`compare.${side}`))));
  const element = createDiv("tag-wipe", labels, viewport, slider);
  const getVisibleWidth = () => Math.min(viewport.clientWidth, layers.offsetWidth);
  // The position is relative to the viewport, so the line stays visible while a full-size image scrolls.
  const updateLine = () => {
    const visibleWidth = getVisibleWidth();
    element.style.setProperty("--tag-visible-width", `${visibleWidth}px`);
    layers.style.setProperty("--tag-wipe", `${viewport.scrollLeft + (visibleWidth * slider.valueAsNumber) / 100}px`);
  };
  slider.oninput = viewport.onscroll = updateLine;
  const resizeObserver = new ResizeObserver(updateLine);
  for (const target of [viewport, layers]) resizeObserver.observe(target);

  layers.onpointerdown = layers.onpointermove = (event) => {
    if (event.buttons !== 1) return;
    layers.setPointerCapture(event.pointerId);
    const visibleLeft = layers.getBoundingClientRect().left + viewport.scrollLeft;
    slider.valueAsNumber = (100 * (event.clientX - visibleLeft)) / getVisibleWidth();
    updateLine();
  };
  return { element, viewport, layers };
}

/**
 * Return a strip with a pair of thumbnails, off above on, for each image of a batch.
 * @param {Variants} variants
 * @param {number} count
 * @param {ShowImage} showImage
 */
function createBatchControls(variants, count, showImage) {
  const buttons = Array.from({ length: count }, (_, index) => {
    const label = translate("compare.image", { number: index + 1, count });
    const thumbnails = SIDES.map((side) =>
      createElement("img", { loading: "lazy", src: variants[side].imageUrls[index] }),
    );
    const button = createElement(
      "button",
      { title: label, ariaLabel: label, ariaPressed: `${index === 0}` },
      ...thumbnails,
    );
    button.onclick = () => {
      for (const other of buttons) other.ariaPressed = `${other === button}`;
      showImage(index);
    };
    return button;
  });
  const rowLabels = createDiv("tag-note", ...SIDES.map((side) => createDiv("", translate(`compare.${side}`))));
  return createDiv("tag-batch", rowLabels, ...buttons);
}

/**
 * Return controls that play both variants' frames from one clock, with the audio of either.
 * @param {Variants} variants
 * @param {number} count
 * @param {number} frameRate
 * @param {ShowImage} showImage
 */
function createVideoControls(variants, count, frameRate, showImage) {
  const timeline = createSlider(translate("compare.frames"), count - 1, 0);
  const position = createDiv("tag-position", translate("compare.frame", { number: 1, count }));
  const playButton = createButton(translate("compare.play"), () => setPlaying(!isPlaying));
  const audio = createElement("audio", {});
  const soundOptions = [...SIDES].reverse().map((side) => new Option(translate(`compare.${side}`), side));
  const soundSelect = createElement("select", {}, ...soundOptions, new Option(translate("compare.muted"), "muted"));
  let isPlaying = false;
  let startTimeMs = 0;

  /** @param {number} index */
  function showFrame(index) {
    timeline.valueAsNumber = index;
    position.textContent = translate("compare.frame", { number: index + 1, count });
    return showImage(index);
  }

  /** Start the clock and the audio at the timeline's position. */
  function restartClock() {
    const seconds = timeline.valueAsNumber / frameRate;
    startTimeMs = performance.now() - 1000 * seconds;
    const audioUrl =
      soundSelect.value === "muted" ? undefined : variants[/** @type {"off" | "on"} */ (soundSelect.value)].audioUrl;
    audio.autoplay = Boolean(isPlaying && audioUrl);
    if (isPlaying && audioUrl) audio.src = `${audioUrl}#t=${seconds}`;
    else audio.pause();
  }

  /** @param {boolean} value */
  function setPlaying(value) {
    isPlaying = value;
    playButton.textContent = translate(isPlaying ? "compare.pause" : "compare.play");
    restartClock();
    if (isPlaying) playFrames();
  }

  // Frames that can't be decoded in time are dropped, so the speed stays right.
  async function playFrames() {
    while (isPlaying && timeline.isConnected) {
      const index = Math.floor(((performance.now() - startTimeMs) / 1000) * frameRate);
      if (index >= count) {
        await showFrame(0);
        restartClock();
      } else if (index > timeline.valueAsNumber) await showFrame(index);
      await new Promise(requestAnimationFrame);
    }
  }

  timeline.oninput = () => {
    setPlaying(false);
    showFrame(timeline.valueAsNumber);
  };
  soundSelect.onchange = restartClock;
  const soundControls = variants.on.audioUrl
    ? [createElement("label", {}, translate("compare.sound"), soundSelect), audio]
    : [];
  return createDiv("tag-row", playButton, timeline, position, ...soundControls);
}

/** @param {Variants} variants */
export function createViewer(variants) {
  const count = Math.min(...SIDES.map((side) => variants[side].imageUrls.length));
  if (!count) return createDiv("tag-warning", translate("compare.no_images"));
  const { element: wipe, viewport, layers } = createWipe();
  const links = SIDES.map((side) => createElement("a", { target: "_blank" }, translate(`compare.open_${side}`)));
  /** @type {HTMLImageElement[][]} Retained, so that a video's second loop needs no requests. */
  const imagePairs = [];
  let requestedIndex = 0;

  /** @type {ShowImage} */
  async function showImage(index) {
    requestedIndex = index;
    imagePairs[index] ??= SIDES.map((side) => {
      const alt = translate(`compare.${side}`);
      return createElement("img", {
        className: `tag-${side}`,
        src: variants[side].imageUrls[index],
        alt,
        draggable: false,
      });
    });
    const pair = imagePairs[index];
    // Both are swapped in together, so that the two sides never show different frames.
    await Promise.allSettled(pair.map((image) => image.decode()));
    if (index !== requestedIndex) return;
    layers.style.setProperty("--tag-aspect-ratio", `${pair[1].naturalWidth / pair[1].naturalHeight}`);
    layers.style.setProperty("--tag-full-width", `${pair[1].naturalWidth}px`);
    layers.replaceChildren(...pair);
    links.forEach((link, sideIndex) => (link.href = pair[sideIndex].src));
  }

  const fullSizeCheckbox = createElement("input", { type: "checkbox" });
  fullSizeCheckbox.onchange = () => viewport.classList.toggle("tag-full-size", fullSizeCheckbox.checked);
  const options = createDiv(
    "tag-row",
    createElement("label", {}, fullSizeCheckbox, translate("compare.full_size")),
    ...links,
  );
  const viewer = createDiv("tag-viewer", wipe, options);
  const { frameRate } = variants.on;
  if (count > 1 && frameRate) options.before(createVideoControls(variants, count, frameRate, showImage));
  else if (count > 1) options.before(createBatchControls(variants, count, showImage));
  showImage(0);
  return viewer;
}
