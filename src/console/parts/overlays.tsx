import { useEffect, useRef, useState } from 'preact/hooks';
import type { ApiResponse } from '../api.ts';
import { sentence } from '../words.ts';
import { Text } from './text.tsx';

interface Confirmation {
  readonly title: string;
  /** Each line is a paragraph. */
  readonly text: string;
  /** The words on the button that says yes. */
  readonly action: string;
}

interface Shown {
  readonly notice?: { readonly text: string; readonly tone: 'good' | 'bad' } | undefined;
  readonly question?: (Confirmation & { readonly answer: (yes: boolean) => void }) | undefined;
}

let show: (change: Shown) => void = () => {};

/** Notices float over the page, so that nothing on it moves. */
export const notify = (text: string, tone: 'good' | 'bad') => show({ notice: { text, tone } });

export const confirmed = (question: Confirmation) =>
  new Promise<boolean>((answer) => show({ question: { ...question, answer } }));

/** Shows the outcome of a change as a notice. */
export function report(answer: ApiResponse<unknown>, done: string): boolean {
  notify(answer.ok ? done : answer.message, answer.ok ? 'good' : 'bad');
  return answer.ok;
}

export function Overlays() {
  const [{ notice, question }, setShown] = useState<Shown>({});
  const dialog = useRef<HTMLDialogElement>(null);
  show = (change) => setShown((before) => ({ ...before, ...change }));

  useEffect(() => {
    const timer = setTimeout(() => show({ notice: undefined }), notice?.tone === 'bad' ? 10_000 : 4000);
    return () => clearTimeout(timer);
  }, [notice]);
  useEffect(() => dialog.current?.showModal(), [question]);

  const onClose = () => {
    question?.answer(dialog.current?.returnValue === 'yes');
    show({ question: undefined });
  };
  return (
    <>
      <div class="notices" role="status">
        {notice && (
          <p class={notice.tone}>
            <Text>{sentence(notice.text)}</Text>
          </p>
        )}
      </div>
      {question && (
        <dialog ref={dialog} onClose={onClose} aria-labelledby="question">
          <h2 id="question">{question.title}</h2>
          {question.text.split('\n').map((line) => (
            <p key={line}>
              <Text>{sentence(line)}</Text>
            </p>
          ))}
          <div class="buttons">
            <button onClick={() => dialog.current?.close()}>Cancel</button>
            <button class="danger solid" onClick={() => dialog.current?.close('yes')}>
              {question.action}
            </button>
          </div>
        </dialog>
      )}
    </>
  );
}
