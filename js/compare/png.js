// Edits the tEXt chunks of a PNG file, in which ComfyUI stores an image's workflow and prompt.

const SIGNATURE_LENGTH = 8;
// A chunk is its data's length, its type, its data, and a CRC of the type and the data.
const FIELD_LENGTH = 4;
const MAX_KEYWORD_LENGTH = 79;
const CRC_POLYNOMIAL = 0xedb88320;

/** @param {Uint8Array} bytes */
function computeCrc32(bytes) {
  let crc = -1;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? CRC_POLYNOMIAL : 0);
  }
  return ~crc >>> 0;
}

/** @param {number} value */
const encodeUint32 = (value) => Uint8Array.of(value >>> 24, value >>> 16, value >>> 8, value);

/**
 * @param {string} keyword
 * @param {object} value
 */
function createTextChunk(keyword, value) {
  // A tEXt chunk is Latin-1, and ComfyUI reads it as UTF-8, so only ASCII is safe.
  const escapeCharacter = (/** @type {string} */ text) => `\\u${text.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const json = JSON.stringify(value).replace(/[^ -~]/g, escapeCharacter);
  const body = new TextEncoder().encode(`tEXt${keyword}\0${json}`);
  return new Blob([encodeUint32(body.length - FIELD_LENGTH), body, encodeUint32(computeCrc32(body))]);
}

/**
 * Return the file with `values` as JSON. No chunk is added, so a server's --disable-metadata still holds.
 * @param {ArrayBuffer} file
 * @param {Record<string, object>} values By keyword.
 */
export function replaceTextChunks(file, values) {
  const view = new DataView(file);
  /** @type {BlobPart[]} */
  const parts = [file.slice(0, SIGNATURE_LENGTH)];
  for (let offset = SIGNATURE_LENGTH; offset < file.byteLength;) {
    const chunk = file.slice(offset, offset + view.getUint32(offset) + 3 * FIELD_LENGTH);
    const header = new TextDecoder().decode(chunk.slice(FIELD_LENGTH, 2 * FIELD_LENGTH + MAX_KEYWORD_LENGTH + 1));
    const keyword = Object.keys(values).find((keyword) => header.startsWith(`tEXt${keyword}\0`));
    parts.push(keyword ? createTextChunk(keyword, values[keyword]) : chunk);
    offset += chunk.byteLength;
  }
  return new Blob(parts, { type: "image/png" });
}
