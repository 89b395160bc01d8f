import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

/** A package that is loaded at its first use, so that a process which never needs it does not pay for it. */
export function lazyModule<Module>(name: string): () => Module {
  let loaded: Module | undefined;
  return () => (loaded ??= require(name) as Module);
}
