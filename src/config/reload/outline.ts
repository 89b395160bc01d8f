import type { Path } from '../../core/problem.ts';
import type { YamlSource } from '../../yaml/file.ts';

/** The lines and columns of a value and of its key, followed by the outlines of its members. */
type Outline = [
  line: number,
  column: number,
  keyLine: number,
  keyColumn: number,
  members?: Record<string, Outline>,
];

/** Where each part of `value` stands in its file, as JSON text. Unlike the syntax tree, that is cheap to send to another thread. */
export function outlineOf(value: unknown, locate: YamlSource['locate']): string {
  const walk = (node: unknown, path: Path): Outline => {
    const [at, key] = [locate(path), locate(path, true)];
    const here: Outline = [at.line, at.column, key.line, key.column];
    const entries = Array.isArray(node)
      ? [...node.entries()]
      : Object.entries(node instanceof Object ? node : {});
    // A member that is not written, such as a default, stands where its parent does.
    const members = entries
      .map(([step, member]) => [step, walk(member, [...path, step])] as const)
      .filter(([, outline]) => outline.length > 4 || here.some((number, index) => number !== outline[index]));
    if (members.length > 0) here.push(Object.fromEntries(members));
    return here;
  };
  return JSON.stringify(walk(value, []));
}

/** The text is parsed on first use, since only the admin API's explanations need positions. */
export function locatorOf(text: string, file: string): YamlSource['locate'] {
  let root: Outline | undefined;
  return (path, atKey = false) => {
    let outline = (root ??= JSON.parse(text) as Outline);
    for (const step of path) {
      const members = outline[4] ?? {};
      const member = Object.hasOwn(members, step) ? members[step] : undefined;
      if (!member) break;
      outline = member;
    }
    const [line, column, keyLine, keyColumn] = outline;
    return atKey ? { file, line: keyLine, column: keyColumn } : { file, line, column };
  };
}
