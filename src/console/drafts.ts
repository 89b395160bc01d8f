import { useState } from 'preact/hooks';

/** A browser may refuse storage, or have none left. A draft then lasts as long as its field. */
function withStorage<Result>(work: (storage: Storage) => Result): Result | undefined {
  try {
    return work(sessionStorage);
  } catch {
    return undefined;
  }
}

export interface FieldDraft {
  readonly value: string;
  readonly set: (value: string) => void;
}

/** Typed text that outlasts a change of page, a reload and a new sign-in, within one tab. */
export function useDraft(key: string): FieldDraft {
  const [value, setValue] = useState(() => withStorage((storage) => storage.getItem(key)) ?? '');
  const set = (next: string) => {
    setValue(next);
    withStorage((storage) => (next ? storage.setItem(key, next) : storage.removeItem(key)));
  };
  return { value, set };
}

/** A choice among `options`. One that is no longer among them counts as none. */
export function useChoice(key: string, options: readonly string[]): FieldDraft {
  const draft = useDraft(key);
  return options.includes(draft.value) ? draft : { ...draft, value: '' };
}

/** Drafts belong to one person with one set of permissions. Anyone else starts without them. */
export const claimDrafts = (owner: string) =>
  withStorage((storage) => {
    if (storage.getItem('owner') !== owner) storage.clear();
    storage.setItem('owner', owner);
  });

export const forgetDrafts = () => withStorage((storage) => storage.clear());
