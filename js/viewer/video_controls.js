// Plays the frames of both sides from one clock, with the sound of either.

import { createButton, createDiv, createElement, createSlider } from "../shared/dom.js";
import { translate } from "../shared/i18n.js";
import { LoopClock } from "./clock.js";

/** @import { Result } from "../compare/comparison.js" */

/**
 * @typedef {object} VideoCallbacks
 * @property {(index: number, isPlaying: boolean) => Promise<void>} showFrame
 * @property {(error: unknown) => void} showError
 */

/**
 * @param {number} count
 * @param {number} frameRate
 * @param {VideoCallbacks} callbacks
 */
export function createVideoControls(count, frameRate, { showFrame, showError }) {
  const clock = new LoopClock(count / frameRate);
  const timeline = createSlider(translate("viewer.frames"), count - 1, 0);
  const position = createDiv("tag-position", translate("viewer.frame", { number: 1, count }));
  const playButton = createButton(translate("viewer.play"), () => setPlaying(!isPlaying));
  const sideOptions = [new Option("", "0"), new Option("", "1", false, true)];
  const soundSelect = createElement("select", {}, ...sideOptions, new Option(translate("viewer.muted"), "-1"));
  const soundLabel = createElement("label", {}, translate("viewer.sound"), soundSelect);
  /** @type {(string | undefined)[]} */
  let audioUrls = [];
  let isPlaying = false;
  let isLoopRunning = false;

  /** @param {number} index */
  function seek(index) {
    timeline.valueAsNumber = index;
    position.textContent = translate("viewer.frame", { number: index + 1, count });
    return showFrame(index, isPlaying);
  }

  /** @param {number} time */
  function startClock(time) {
    clock.start(time, audioUrls[Number(soundSelect.value)]).catch((error) => {
      setPlaying(false);
      showError(error);
    });
  }

  function switchSound() {
    if (isPlaying) startClock(clock.time);
  }

  /** @param {boolean} value */
  function setPlaying(value) {
    isPlaying = value;
    playButton.textContent = translate(isPlaying ? "viewer.pause" : "viewer.play");
    seek(timeline.valueAsNumber);
    if (!isPlaying) return clock.stop();
    startClock(timeline.valueAsNumber / frameRate);
    if (!isLoopRunning) playFrames();
  }

  // Frames that can't be decoded in time are dropped, so the speed stays right.
  async function playFrames() {
    isLoopRunning = true;
    while (isPlaying) {
      // The offset absorbs the rounding error of index / frameRate * frameRate.
      const index = Math.floor(clock.time * frameRate + 1e-6) % count;
      if (index !== timeline.valueAsNumber) await seek(index);
      await new Promise(requestAnimationFrame);
    }
    isLoopRunning = false;
  }

  timeline.oninput = () => setPlaying(false);
  soundSelect.onchange = switchSound;
  return {
    element: createDiv("tag-row", playButton, timeline, position, soundLabel),
    /** @param {{ label: string, result: Result }[]} sides */
    setSides(sides) {
      sideOptions.forEach((option, index) => (option.text = sides[index].label));
      audioUrls = sides.map(({ result }) => result.audioUrl);
      soundLabel.hidden = !audioUrls.some(Boolean);
      switchSound();
    },
    close() {
      isPlaying = false;
      clock.close();
    },
  };
}
