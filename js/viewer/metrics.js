// How an image differs from off. Fine detail, contrast and clipping are those of nodes/rendering/metrics.py.

import { CHANNEL_COUNT, MAX_LEVEL } from "./images.js";

/**
 * @typedef {object} Change
 * @property {number | undefined} detail The relative change of fine detail. It is undefined if off has none.
 * @property {number | undefined} contrast The relative change of contrast. It is undefined if off has none.
 * @property {number} distance The RMS difference, over the contrast of off.
 * @property {number} clipped
 * @property {number} offClipped
 */

const COLOR_COUNT = 3;
const MID_GRAY = 0.5;
// Below this, a metric of off is the rounding error of a flat image.
const MIN_REFERENCE_VALUE = 1e-6;

/**
 * Return the RGB values in [0, 1], over mid gray.
 * @param {ImageData} pixels
 */
function compositeAlpha({ data, width, height }) {
  const values = new Float32Array(width * height * COLOR_COUNT);
  for (let pixel = 0; pixel < width * height; pixel++) {
    const alpha = data[pixel * CHANNEL_COUNT + COLOR_COUNT] / MAX_LEVEL;
    for (let color = 0; color < COLOR_COUNT; color++) {
      const value = data[pixel * CHANNEL_COUNT + color] / MAX_LEVEL;
      values[pixel * COLOR_COUNT + color] = alpha * value + (1 - alpha) * MID_GRAY;
    }
  }
  return values;
}

/**
 * Return the RMS of each interior value minus the mean of its 3x3 neighborhood.
 * @param {Float32Array} values
 * @param {ImageData} size
 */
function computeFineDetail(values, { width, height }) {
  if (Math.min(width, height) < 3) return 0;
  const rowLength = width * COLOR_COUNT;
  /** @param {number} index */
  const sumRow = (index) => values[index - COLOR_COUNT] + values[index] + values[index + COLOR_COUNT];
  let squareSum = 0;
  for (let row = 1; row < height - 1; row++) {
    for (let index = row * rowLength + COLOR_COUNT; index < (row + 1) * rowLength - COLOR_COUNT; index++) {
      const mean = (sumRow(index - rowLength) + sumRow(index) + sumRow(index + rowLength)) / 9;
      squareSum += (values[index] - mean) ** 2;
    }
  }
  return Math.sqrt(squareSum / ((width - 2) * (height - 2) * COLOR_COUNT));
}

/**
 * @param {Float32Array} values
 * @param {(index: number) => number} getReference
 */
function computeRmsDifference(values, getReference) {
  let squareSum = 0;
  for (let index = 0; index < values.length; index++) squareSum += (values[index] - getReference(index)) ** 2;
  return Math.sqrt(squareSum / values.length);
}

/** @param {Float32Array} values */
function computeContrast(values) {
  const mean = values.reduce((sum, value) => sum + value) / values.length;
  return computeRmsDifference(values, () => mean);
}

/**
 * Return the fraction of all color values that are 0 or 255, and not fully transparent.
 * @param {ImageData} pixels
 */
function computeClippedFraction({ data, width, height }) {
  let clippedCount = 0;
  for (let offset = 0; offset < data.length; offset += CHANNEL_COUNT) {
    if (data[offset + COLOR_COUNT] === 0) continue;
    for (let index = offset; index < offset + COLOR_COUNT; index++) {
      if (data[index] === 0 || data[index] === MAX_LEVEL) clippedCount++;
    }
  }
  return clippedCount / (width * height * COLOR_COUNT);
}

/**
 * @param {number} value
 * @param {number} offValue
 */
const computeRelativeChange = (value, offValue) => (offValue > MIN_REFERENCE_VALUE ? value / offValue - 1 : undefined);

/**
 * @param {ImageData} pixels
 * @param {ImageData} offPixels
 * @returns {Change}
 */
export function measureChange(pixels, offPixels) {
  const [values, offValues] = [pixels, offPixels].map(compositeAlpha);
  const offContrast = computeContrast(offValues);
  // A later node, such as a crop to a detected subject, may give the two images different sizes.
  const isSameSize = pixels.width === offPixels.width && pixels.height === offPixels.height;
  const difference = isSameSize ? computeRmsDifference(values, (index) => offValues[index]) : Infinity;
  return {
    detail: computeRelativeChange(computeFineDetail(values, pixels), computeFineDetail(offValues, offPixels)),
    contrast: computeRelativeChange(computeContrast(values), offContrast),
    distance: difference / Math.max(offContrast, MIN_REFERENCE_VALUE),
    clipped: computeClippedFraction(pixels),
    offClipped: computeClippedFraction(offPixels),
  };
}
