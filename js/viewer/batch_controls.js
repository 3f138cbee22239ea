// A thumbnail for each image of a batch.

import { createDiv, createElement, setPressedButton } from "../shared/dom.js";
import { translate } from "../shared/i18n.js";

/**
 * @param {string[]} imageUrls
 * @param {(index: number) => void} showImage
 */
export function createBatchControls(imageUrls, showImage) {
  const buttons = imageUrls.map((src, index) => {
    const label = translate("viewer.image", { number: index + 1, count: imageUrls.length });
    const thumbnail = createElement("img", { loading: "lazy", src });
    const button = createElement("button", { className: "tag-thumbnail", title: label, ariaLabel: label }, thumbnail);
    button.onclick = () => {
      setPressedButton(buttons, index);
      showImage(index);
    };
    return button;
  });
  setPressedButton(buttons, 0);
  return createDiv("tag-thumbnails tag-batch", ...buttons);
}
