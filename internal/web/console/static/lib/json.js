// Reads and writes JSON without changing how its numbers are written. JavaScript alone would show the serial number
// 340123451234567895 as 340123451234567900, and the price 19.90 as 19.9.

/** @typedef {JSON & {rawJSON: (text: string) => object}} JSONWithSource TypeScript's library lacks this part of the standard */

/** @type {WeakMap<object, Map<string, string>>} the text of each number that would be written differently, by its holder and key */
const digits = new WeakMap();

/**
 * JSON.parse, which also remembers the digits of numbers for exactJSON.
 * @param {string} text
 */
export function parseJSON(text) {
  return JSON.parse(text, /** @this {object} */ function (key, value, /** @type {{source?: string}} */ { source } = {}) {
    if (typeof value === 'number' && source && source !== String(value)) digits.set(this, (digits.get(this) ?? new Map()).set(key, source));
    return value;
  });
}

/**
 * The JSON of one member of an object that parseJSON returned, with the digits that it had.
 * It takes the member's holder, because a number on its own has lost them.
 * @template {object} T
 * @param {T} holder
 * @param {keyof T & string} key
 * @param {number} [indent]
 */
export const exactJSON = (holder, key, indent) =>
  JSON.stringify(withDigits(holder, key, holder[key]), /** @this {object} */ function (name, value) { return withDigits(this, name, value); }, indent);

/**
 * @param {object} holder
 * @param {string} key
 * @param {unknown} value
 */
function withDigits(holder, key, value) {
  const source = digits.get(holder)?.get(key);
  return source ? /** @type {JSONWithSource} */ (JSON).rawJSON(source) : value;
}
