// Constructors for HTML and SVG elements. A string child always becomes a text node.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const DOWNLOAD_TIMEOUT_MS = 60_000;

/**
 * @template {keyof HTMLElementTagNameMap} TagName
 * @param {TagName} tagName
 * @param {Partial<HTMLElementTagNameMap[TagName]>} properties
 * @param {...(Node | string)} children
 */
export function createElement(tagName, properties, ...children) {
  const element = document.createElement(tagName);
  element.append(...children);
  Object.assign(element, properties);
  return element;
}

/**
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function createDiv(className, ...children) {
  return createElement("div", { className }, ...children);
}

/**
 * @param {string} label
 * @param {() => void} onClick
 */
export function createButton(label, onClick) {
  return createElement("button", { type: "button", className: "tag-button", onclick: onClick }, label);
}

/**
 * @param {HTMLButtonElement[]} buttons
 * @param {number} pressedIndex
 */
export function setPressedButton(buttons, pressedIndex) {
  buttons.forEach((button, index) => (button.ariaPressed = `${index === pressedIndex}`));
}

/**
 * @param {string} label
 * @param {number} max
 * @param {number} value
 */
export function createSlider(label, max, value) {
  return createElement("input", { type: "range", ariaLabel: label, min: "0", max: `${max}`, value: `${value}` });
}

/**
 * @param {Blob} blob
 * @param {string} fileName
 */
export function downloadBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_TIMEOUT_MS);
}

/**
 * @param {string} tagName
 * @param {Record<string, string | number>} attributes
 */
export function createSvgElement(tagName, attributes) {
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/**
 * Return an SVG that stretches to its container. Its x runs from 0 to `viewWidth`, and its y from 0 (top) to 1.
 * @param {number} viewWidth
 * @param {SVGElement[]} shapes
 */
export function createChart(viewWidth, shapes) {
  const attributes = { class: "tag-chart", viewBox: `0 0 ${viewWidth} 1`, preserveAspectRatio: "none" };
  const chart = createSvgElement("svg", attributes);
  for (const shape of shapes) chart.append(shape);
  return chart;
}

/**
 * @param {"x" | "y"} axis
 * @param {string[]} labels
 */
export function createAxisLabels(axis, labels) {
  return createDiv(`tag-note tag-axis-${axis}`, ...labels.map((label) => createDiv("", label)));
}
