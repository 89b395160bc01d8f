import { PolicyArchive } from '../../audit/policy-archive.ts';
import { configRecordAt } from '../../audit/search/records.ts';
import type { Loaded } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import { compileFlags, compilePolicy } from '../../policy/compile/compile.ts';
import type { GuardOptions } from '../../policy/options.ts';
import { readYamlFile } from '../../yaml/file.ts';
import { auditPaths } from '../audit-paths.ts';

/** The policy that the trail says was in force at a time, and a note on what that leaves out. */
export async function loadedAt(time: number, current: Loaded): Promise<{ loaded: Loaded; note: string }> {
  const { dataDir } = current.config;
  const asked = new Date(time).toISOString();
  const record = await configRecordAt(auditPaths([], dataDir), time);
  if (!record?.policy) throw new Error(`The trail in ${dataDir} names no policy from ${asked} or before.`);
  const archive = new PolicyArchive(dataDir);
  const [file, text] = [archive.pathOf(record.policy), await archive.read(record.policy)];
  if (text === undefined) throw new Error(`${file} is missing, or was changed after the trail named it.`);

  const { flags, ...snapshot } = JSON.parse(text) as Config & { flags?: GuardOptions };
  // Of today's config, only the limits on what is typed apply.
  const config = { ...snapshot, limits: current.config.limits };
  const { policy } = compilePolicy(config);
  const narrowed = flags ? policy.narrowedBy([compileFlags(policy, flags)]) : policy;
  const note =
    `This is the policy at ${asked}, in force since ${record.at}. ` +
    'The controls, marks, budgets, pins and drift of that time are not known.';
  return {
    loaded: {
      ...current,
      config,
      policy: narrowed.at(time),
      file,
      lock: new Map(),
      locate: readYamlFile(file).locate,
    },
    note,
  };
}
