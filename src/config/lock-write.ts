import { randomUUID } from 'node:crypto';
import { existsSync, realpathSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { categoryOf } from '../core/capability.ts';
import { isObject } from '../core/json.ts';
import type { Json } from '../core/json.ts';
import { escapeInvisible } from '../yaml/invisible.ts';
import { versionOf } from './lock.ts';
import type { Lock, Pinned } from './lock.ts';
import { readText } from '../yaml/file.ts';

/** The members that come first in a definition, for a reviewer's sake. */
const LEADING = ['name', 'uriTemplate', 'title', 'description'];

export const compareText = (a: string, b: string) => Number(a > b) - Number(a < b);

/** The same definitions give the same bytes, in whatever order a server sends them or their keys. */
export function lockText(lock: Lock): string {
  const upstreams = [...lock]
    .sort(([a], [b]) => compareText(a, b))
    .map(([name, pinned]) => [name, entryOf(pinned)] as const);
  const file = { version: versionOf([...lock.values()]), upstreams: Object.fromEntries(upstreams) };
  return `${escapeInvisible(JSON.stringify(file, undefined, 2))}\n`;
}

export const isUpToDate = (file: string, lock: Lock) =>
  existsSync(file) && readText(file).replaceAll('\r\n', '\n') === lockText(lock);

/** Replaces the lock atomically, through a symlink if it is one. */
export function writeLock(file: string, lock: Lock): void {
  const target = existsSync(file) ? realpathSync(file) : file;
  const draft = `${target}.${randomUUID()}.tmp`;
  try {
    writeFileSync(draft, lockText(lock), { flag: 'wx', flush: true });
    renameSync(draft, target);
  } finally {
    rmSync(draft, { force: true });
  }
}

export function inLockOrder(value: Json | undefined): Json {
  if (Array.isArray(value)) return value.map(inLockOrder);
  if (!isObject(value)) return value ?? null;
  const leading = LEADING.filter((key) => Object.hasOwn(value, key));
  const keys = [...new Set([...leading, ...Object.keys(value).sort()])];
  return Object.fromEntries(keys.map((key) => [key, inLockOrder(value[key])]));
}

function entryOf({ resets, instructions, definitions }: Pinned) {
  const sorted = definitions.toSorted((a, b) => compareText(a.capability.name, b.capability.name));
  const lists = Object.groupBy(sorted, ({ capability }) => categoryOf(capability));
  const whole = (list?: typeof sorted) => list?.map(({ definition }) => inLockOrder(definition));
  return {
    resets,
    instructions: instructions.length > 1 ? instructions : instructions[0],
    tools: whole(lists.tool) ?? [],
    prompts: whole(lists.prompt) ?? [],
    resourceTemplates: whole(lists.template) ?? [],
    skills: whole(lists.skill),
    resources: lists.resource?.map(({ capability }) => capability.name) ?? [],
  };
}
