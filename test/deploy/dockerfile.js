/** Follows the Dockerfile without an engine. A scratch folder stands for the root of each stage. */
import { cpSync, mkdirSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import { scratchFolder } from '../support/servers.js';
import { read, ROOT } from './files.js';
import { outputOf } from './programs.js';

const sentToEngine = [...read(ROOT, '.dockerignore').matchAll(/^!(.+)$/gm)].map(([, name]) => name);

const inside = (stage, path) => join(stage.root, posix.resolve(stage.workdir, path));

function copy(stage, words, stages) {
  const from = words.find((word) => word.startsWith('--from='))?.slice('--from='.length);
  const sources = words.filter((word) => !word.startsWith('--'));
  const target = sources.pop();
  for (const source of sources) {
    if (!from && !sentToEngine.includes(source)) throw new Error(`.dockerignore leaves out ${source}`);
    const root = from ? stages.find(({ name }) => name === from).root : ROOT;
    const destination = inside(stage, target.endsWith('/') ? target + basename(source) : target);
    cpSync(join(root, source), destination, { recursive: true, verbatimSymlinks: true });
  }
}

/** Gives the last stage: its folder, its variables and, under `declared`, the text of its other instructions. */
export async function buildImage() {
  const lines = read(ROOT, 'Dockerfile').replaceAll('\\\n', ' ');
  const stages = [];
  for (const [, instruction, text] of lines.matchAll(/^([A-Z]+) +(.+)$/gm)) {
    const words = text.split(/ +/);
    const stage = stages.at(-1);
    if (instruction === 'FROM') {
      const [base, , name] = words;
      stages.push({ base, name, root: scratchFolder(), workdir: '/', env: {}, declared: {} });
    } else if (instruction === 'WORKDIR') {
      stage.workdir = text;
      mkdirSync(inside(stage, '.'), { recursive: true });
    } else if (instruction === 'ENV') Object.assign(stage.env, Object.fromEntries([text.split('=')]));
    else if (instruction === 'COPY') copy(stage, words, stages);
    else if (instruction === 'RUN' && words[0] === 'apt-get') {
      // This machine's copy of the package's program stands in for installing it.
      const [, program] = /install(?: -\S+)* (\S+)/.exec(text);
      cpSync(`/usr/bin/${program}`, inside(stage, `/usr/bin/${program}`));
    } else if (instruction === 'RUN') {
      const env = { ...stage.env, npm_config_prefer_offline: 'true' };
      await outputOf('sh', ['-c', text], { cwd: inside(stage, '.'), env });
    } else stage.declared[instruction] = text;
  }
  const image = stages.at(-1);
  return { ...image, pathOf: (path) => inside(image, path) };
}
