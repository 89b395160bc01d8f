import { escapeUnits } from '../core/text/escape.ts';

/** What a reader would not see, or would see as something else: controls, tags, joiners, fillers, odd spaces. */
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Z}\p{Co}\p{Cs}\p{Default_Ignorable_Code_Point}\u2800\uFFFE\uFFFF]/gu;

/** For terminals and for text in double quotes. The escapes are JSON's, so JSON and YAML keep their meaning. */
export function escapeInvisible(text: string): string {
  return text.replaceAll(/[^\n -~]+/g, (run) => run.replaceAll(INVISIBLE, escapeUnits));
}
