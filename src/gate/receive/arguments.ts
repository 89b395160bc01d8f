import { isAscii } from 'node:buffer';
import type { Steps } from '../../core/async/slices.ts';
import { prepareCanonicalJson, prepareCanonicalMembers } from '../../core/canonical-json.ts';
import { Refusal } from '../../core/refusal.ts';
import { readArguments } from '../../mcp/message.ts';
import type { Masker } from '../../scan/masker.ts';
import type { InFlightRequest } from '../request/in-flight-request.ts';

export const HOLDS_MARKER = new Refusal(
  'content_denied',
  'these arguments hold a [redacted:…] marker, which would take the place of the real value, so the call was not run; leave that part as it is.',
);

/** From this size on, the digest of a message's arguments is worth charging to its caller. */
const CHARGED_FROM = 1024;

/** The parsed and the canonical form of some JSON. Their text takes two bytes a character unless it is ASCII. */
export const parsedWeight = (json: Buffer, values: number) =>
  (isAscii(json) ? 2 : 4) * json.length + 100 * values;

/** Parses large arguments, which is put off until a request is authorized, and checks a call for markers. */
export function* finishReading(request: InFlightRequest, masker: Masker): Steps<Refusal | undefined> {
  const { message, intent, access, settings, lease } = request.context;
  if (!message) return undefined;
  const { bytes, values } = message;
  if (message.unreadArguments) {
    const refusal =
      (intent.method.call && access.halted()) ??
      lease.hold('request', bytes.length + parsedWeight(bytes, values));
    const read = refusal ?? (yield* readArguments(message, settings.limits));
    if (read instanceof Refusal) return read;
    request.learn({ ...request.context, message: read });
  }
  if (bytes.length > CHARGED_FROM) yield* prepareCanonicalJson(request.context.message?.params.arguments);
  if (!intent.method.call) return undefined;
  // An approval covers `_meta` too.
  yield* prepareCanonicalMembers(message.params._meta);
  return (yield* masker.holdsMarker(bytes)) ? HOLDS_MARKER : undefined;
}
