// Messages in the language of the Comfy.Locale setting.
//
// Translations are the "tag" section of locales/<language>/main.json, which ComfyUI merges for all packs in one route.
// The English messages are beside this file, so they don't depend on that route.

import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";

const FALLBACK_LOCALE = "en";
/** @type {Record<string, { tag?: object } | undefined>} */
const messagesByLocale = {};

/** A failed request leaves its messages missing, and never rejects. */
export async function loadMessages() {
  const [translations, english] = await Promise.allSettled([
    api.getCustomNodesI18n(),
    fetch(new URL("messages.json", import.meta.url), { cache: "no-cache" }).then((response) => response.json()),
  ]);
  if (translations.status === "fulfilled") Object.assign(messagesByLocale, translations.value);
  if (english.status === "fulfilled") messagesByLocale[FALLBACK_LOCALE] = english.value;
}

export const getLocale = () => app.extensionManager.setting.get("Comfy.Locale");

/**
 * @param {string} locale
 * @param {string} key
 * @returns {string | undefined}
 */
function findMessage(locale, key) {
  /** @type {any} */
  let entry = messagesByLocale[locale]?.tag;
  for (const name of key.split(".")) entry = entry?.[name];
  return entry;
}

/**
 * @param {string} key A dotted path, such as "report.running".
 * @param {Record<string, string | number>} values Replacements for the message's `{name}` placeholders.
 */
export function translate(key, values = {}) {
  const message = findMessage(getLocale(), key) ?? findMessage(FALLBACK_LOCALE, key) ?? key;
  return message.replace(/\{(\w+)\}/g, (_, name) => String(values[name]));
}

/**
 * Return a node input's name as the canvas shows it.
 * @param {string} name
 */
export const translateInputName = (name) => findMessage(getLocale(), `input.${name}`) ?? name;
