import { isObject } from '../../core/json.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { VERSIONS } from '../../mcp/eras.ts';
import { SKILLS_EXTENSION } from '../../mcp/skills.ts';
import { PASSED_EXTENSIONS, PLURAL } from '../../mcp/vocabulary.ts';
import type { Filtering } from './filtering.ts';

const keysOf = (value: Json | undefined) => (isObject(value) ? Object.keys(value) : []);

/** `initialize` and `server/discover` advertise only what this caller can use and the proxy will pass. */
export function filterCapabilities({ capabilities }: JsonObject, { recipient, edits }: Filtering): void {
  if (!isObject(capabilities)) return;
  const usable = new Set(['logging', 'extensions', 'experimental']);
  for (const kind of recipient.access.kinds)
    usable.add(PLURAL[kind]).add(kind === 'tool' ? 'tasks' : 'completions');

  const remove = (...path: string[]) => edits.remove(['result', 'capabilities', ...path]);
  for (const name of keysOf(capabilities)) if (!usable.has(name)) remove(name);
  for (const name of keysOf(capabilities.extensions))
    if (!PASSED_EXTENSIONS.has(name) || (name === SKILLS_EXTENSION && !usable.has('resources')))
      remove('extensions', name);
  for (const name of keysOf(capabilities.experimental)) remove('experimental', name);
  if (keysOf(capabilities.tasks).includes('list')) remove('tasks', 'list');
}

export function filterInstructions({ instructions }: JsonObject, { recipient, edits }: Filtering): void {
  const { pins } = recipient.route;
  if (!pins || instructions === null) return;
  const shown = typeof instructions === 'string' ? pins.showInstructions(instructions) : undefined;
  if (shown === undefined) edits.remove(['result', 'instructions']);
  else if (shown !== instructions) edits.set(['result', 'instructions'], shown);
}

export function filterVersions({ supportedVersions }: JsonObject, { edits }: Filtering): void {
  for (const [at, version] of (Array.isArray(supportedVersions) ? supportedVersions : []).entries()) {
    if (typeof version !== 'string' || !VERSIONS.has(version))
      edits.remove(['result', 'supportedVersions', at]);
  }
}
