import { useState } from 'preact/hooks';
import { withQuery } from '../api.ts';
import { Form } from '../parts/fields.tsx';
import { Problem } from '../parts/states.tsx';

interface SignInProps {
  readonly issuer: string | undefined;
  readonly problem: string | undefined;
  readonly onPaste: (token: string) => Promise<void>;
}

export function SignInPage({ issuer, problem, onPaste }: SignInProps) {
  const [token, setToken] = useState('');
  const leave = () => location.assign(withQuery('/admin/sign-in', { to: location.hash.slice(1) }));
  return (
    <main class="sign-in">
      <img src="/admin/icon.svg" alt="" width={48} height={48} />
      <h1>Sign in to Gatehouse</h1>
      <p class="muted">Decide held calls and keep agents in bounds.</p>
      <div class="card">
        <Problem>{problem}</Problem>
        {issuer && (
          <>
            <button class="primary" onClick={leave}>
              Sign in with {new URL(issuer).host}
            </button>
            <p class="or muted">or</p>
          </>
        )}
        <Form onSubmit={() => onPaste(token)}>
          <label class="field wide">
            <span>Admin token</span>
            <input
              type="password"
              required
              autocomplete="off"
              value={token}
              onInput={(event) => setToken(event.currentTarget.value)}
            />
          </label>
          <button class={issuer ? 'wide' : 'wide primary'}>Use this token</button>
        </Form>
        <p class="muted small">It must be issued for the admin API. A token that an agent uses is refused.</p>
      </div>
    </main>
  );
}
