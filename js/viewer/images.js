// Loads a comparison's images, for display and as pixels.

import { createElement } from "../shared/dom.js";

export const CHANNEL_COUNT = 4;
export const MAX_LEVEL = 255;

/** @param {string} url */
export async function loadImage(url) {
  const image = createElement("img", { src: url, draggable: false });
  await image.decode();
  return image;
}

/** @param {string} url */
async function readImageData(url) {
  const image = await loadImage(url);
  const { naturalWidth: width, naturalHeight: height } = image;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("The browser gave no 2D canvas context.");
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, width, height);
}

/**
 * Return the file's exact RGBA values.
 * @param {string} url A URL of the /view route.
 */
export async function loadPixels(url) {
  const pixels = await readImageData(url);
  let isOpaque = true;
  for (let index = CHANNEL_COUNT - 1; isOpaque && index < pixels.data.length; index += CHANNEL_COUNT) {
    isOpaque = pixels.data[index] === MAX_LEVEL;
  }
  if (isOpaque) return pixels;

  // A canvas premultiplies by alpha, which rounds the colours. The server can send them without alpha.
  const colors = await readImageData(`${url}&channel=rgb`);
  for (let index = CHANNEL_COUNT - 1; index < pixels.data.length; index += CHANNEL_COUNT) {
    colors.data[index] = pixels.data[index];
  }
  return colors;
}

/**
 * Return whether two lists of images have the same pixels. Their files differ in any case, by their metadata.
 * @param {string[]} firstUrls
 * @param {string[]} secondUrls
 * @param {AbortSignal} signal
 */
export async function areImagesEqual(firstUrls, secondUrls, signal) {
  if (firstUrls.length !== secondUrls.length) return false;
  for (const [index, url] of firstUrls.entries()) {
    const [first, second] = await Promise.all([url, secondUrls[index]].map(loadPixels));
    const isSameSize = first.width === second.width && first.height === second.height;
    if (signal.aborted || !isSameSize || first.data.some((level, offset) => level !== second.data[offset]))
      return false;
  }
  return true;
}
