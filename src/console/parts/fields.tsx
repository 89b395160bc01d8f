import type { ComponentChildren } from 'preact';
import type { FieldDraft } from '../drafts.ts';

interface FieldProps {
  readonly label: string;
  readonly draft: FieldDraft;
  readonly hint?: string;
  readonly required?: boolean;
  /** Renders the field as a text area for JSON. */
  readonly rows?: number;
}

export function Field({ label, draft, hint, required, rows }: FieldProps) {
  const shared = {
    value: draft.value,
    placeholder: hint,
    required,
    spellcheck: false,
    autocomplete: 'off',
    autocapitalize: 'off',
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => draft.set(currentTarget.value),
  } as const;
  return (
    <label class={rows ? 'field wide' : 'field'}>
      <span>{label}</span>
      {rows ? <textarea rows={rows} {...shared} /> : <input {...shared} />}
    </label>
  );
}

/** `all` is the label of the option that filters nothing. */
export function Select({
  label,
  draft,
  all,
  options,
}: {
  label: string;
  draft: FieldDraft;
  all?: string;
  options: readonly string[];
}) {
  return (
    <label class="field">
      <span>{label}</span>
      <select
        value={draft.value || (all ? '' : options[0])}
        onChange={(event) => draft.set(event.currentTarget.value)}
      >
        {all && <option value="">{all}</option>}
        {options.map((option) => (
          <option key={option}>{option}</option>
        ))}
      </select>
    </label>
  );
}

/** A choice among a few values. `options` holds the label of each. */
export function Choice({
  label,
  draft,
  options,
}: {
  label: string;
  draft: FieldDraft;
  options: Record<string, string>;
}) {
  return (
    <div class="choice" role="group" aria-label={label}>
      {Object.entries(options).map(([value, words]) => (
        <button
          key={value}
          type="button"
          aria-pressed={value === draft.value}
          onClick={() => draft.set(value)}
        >
          {words}
        </button>
      ))}
    </div>
  );
}

export function Form({
  onSubmit,
  children,
}: {
  onSubmit: () => Promise<unknown>;
  children: ComponentChildren;
}) {
  const submit = (event: Event) => {
    event.preventDefault();
    void onSubmit();
  };
  return (
    <form class="form" onSubmit={submit}>
      {children}
    </form>
  );
}
