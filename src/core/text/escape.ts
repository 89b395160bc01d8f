/** Each UTF-16 unit as `\uXXXX`, which JSON and YAML read alike. */
export function escapeUnits(text: string): string {
  return text.replaceAll(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
