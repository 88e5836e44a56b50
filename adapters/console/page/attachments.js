// Files in a conversation: images to see, and everything to download.

/** @import { Attachment } from "./api.js" */
import { button, exact, icon, make } from "./dom.js";
import { outward } from "./markdown.js";
import { size } from "./words.js";

/** By extension. An SVG can hold a script, so it is only a download. */
export const IMAGES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
]);
const TYPES = [...IMAGES.values()];
const SAVE_MS = 60_000;

/** @param {Attachment} file */
export function attachment({ name, type, base64, text, url }) {
  if (url !== undefined) {
    const link = outward(url);
    link.append(exact(name));
    return link;
  }
  const bytes = base64 === undefined ? (text ?? "") : decode(base64);
  const blob = new Blob([bytes], { type: TYPES.find((image) => image === type) });
  return button(label(blob, name), "file", () => save(blob, name));
}

/** Its picture if it is an image, and its name. @param {Blob} blob @param {string} name */
export function label(blob, name) {
  const caption = [make("span", "name", exact(name)), make("span", "meta", size(blob.size))];
  return make("span", "", TYPES.includes(blob.type) ? image(blob) : icon("file"), ...caption);
}

/** @param {Blob} blob */
export function image(blob) {
  const shown = Object.assign(make("img", ""), { alt: "", src: URL.createObjectURL(blob) });
  // Then there is no address at which it could be opened.
  shown.onload = shown.onerror = () => URL.revokeObjectURL(shown.src);
  return shown;
}

/** @param {Blob} blob @param {string} name */
export function save(blob, name) {
  const href = URL.createObjectURL(blob.slice(0, blob.size, "application/octet-stream"));
  Object.assign(make("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), SAVE_MS);
}

/** @param {File} file */
export async function encode(file) {
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    [reader.onload, reader.onerror] = [resolve, () => reject(`${file.name} cannot be read.`)];
    reader.readAsDataURL(file.slice());
  });
  return {
    name: file.name,
    media_type: file.type,
    base64: String(reader.result).split(",")[1] ?? "",
  };
}

/** @param {string} base64 */
function decode(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}
