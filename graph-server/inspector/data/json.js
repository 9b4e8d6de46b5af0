// JSON that keeps every digit of an integer too large for a JavaScript number.

/** @type {JSON & {rawJSON?: (text: string) => unknown, isRawJSON?: (value: unknown) => boolean}} */
const json = JSON;

/** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source
    ? (json.rawJSON?.(context.source) ?? value)
    : value;

/** @type {(text: string) => unknown} */
export const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? exactly : undefined);

/** @type {(value: unknown) => string} */
export const pretty = (value) => JSON.stringify(value, null, 2);

/**
 * @param {unknown} value
 * @returns {value is Fields}
 */
export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !json.isRawJSON?.(value);

/** @type {(value: unknown) => unknown[]} */
export const listOf = (value) => (Array.isArray(value) ? value : []);

/** @type {(value: unknown) => string | undefined} */
export const textOf = (value) => (typeof value === "string" ? value : undefined);
