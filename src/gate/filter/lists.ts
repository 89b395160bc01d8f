import { isObject } from '../../core/json.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Path } from '../../core/problem.ts';
import { Refusal } from '../../core/refusal.ts';
import { capabilityOf, SKILLS } from '../../mcp/vocabulary.ts';
import type { List } from '../../mcp/vocabulary.ts';
import { refusalByPins } from '../../policy/evaluate/authorize.ts';
import { checkResource } from '../authorize/resources.ts';
import { subjectOf } from '../seals/seals.ts';
import type { Filtering } from './filtering.ts';

/** Whether the caller may see the definition at `path`. One that stays is edited to what the caller may see of it. */
export function filterDefinition(
  list: List,
  definition: JsonObject,
  filtering: Filtering,
  path: Path,
): boolean {
  const { recipient, edits } = filtering;
  const { access, route } = recipient;
  const capability = capabilityOf(list, definition);
  if (!capability) return false;
  // The pins see every definition, whoever is asking.
  const shown = route.pins ? route.pins.show(capability, definition) : definition;
  if (!shown || access.permit(capability) instanceof Refusal) return false;
  for (const [member, value] of shown === definition ? [] : Object.entries(shown)) {
    if (value === undefined) edits.remove([...path, member]);
    else if (value !== definition[member]) edits.set([...path, member], value);
  }
  if (list.skill) filterManifest(definition, filtering, path);
  return true;
}

/** The answer to `skills/get`, which has no list that a skill could be left out of. */
export function filterSkill({ skill }: JsonObject, filtering: Filtering): boolean | Refusal {
  if (!isObject(skill)) return true;
  const capability = capabilityOf(SKILLS, skill);
  // Without a URI it is a tool's own data, unless it has frontmatter, which a host would show to the model.
  if (!capability) return skill.frontmatter === undefined;
  if (filterDefinition(SKILLS, skill, filtering, ['result', 'skill'])) return true;
  const { access, route } = filtering.recipient;
  const permitted = access.permit(capability);
  if (permitted instanceof Refusal) return permitted;
  return refusalByPins(capability, route.pins?.statusOf(capability) === 'changed' ? 'changed' : 'unpinned');
}

/** A skill's manifest also names the files of the skills nested in it (Skills, "Resources"), which may be hidden. */
function filterManifest({ resources }: JsonObject, { recipient, edits }: Filtering, path: Path): void {
  for (const [at, file] of (Array.isArray(resources) ? resources : []).entries()) {
    const name = isObject(file) && file.uri;
    if (typeof name !== 'string' || recipient.access.permit({ kind: 'resource', name }) instanceof Refusal)
      edits.remove([...path, 'resources', at]);
  }
}

/** Whether the caller may have one item of a read's `contents`. A pinned skill's file must match its digest. */
export function filterContents(contents: JsonObject, { recipient, call }: Filtering): boolean | Refusal {
  const { uri } = contents;
  if (typeof uri !== 'string') return false;
  const capability = { kind: 'resource', name: uri } as const;
  const isAsked = call?.subject === subjectOf(capability, {});
  if (call?.skillFile !== undefined) {
    // A client takes any item for the file that it asked for, whatever URI the server gives it.
    const status = recipient.route.pins?.verifyContents(call.skillFile, contents) ?? 'pinned';
    if (status !== 'pinned') return refusalByPins({ kind: 'resource', name: call.skillFile }, status);
  }
  if (isAsked) return true;
  // Only the file that was asked for has been verified.
  const requirement = recipient.access.permit(capability);
  return !(
    requirement instanceof Refusal ||
    requirement.skills?.length ||
    checkResource(recipient, uri, 'read')
  );
}
