import { expect, test } from 'vitest';
import { callerWith, INVALID_GRANT, movableClock, registered, statusWith } from './client.js';

/** `start(changes, options)` gives two gateways on one store. On SQLite, they are the same one. */
export function raceTests(start) {
  const atOnce = (count, replicas, send) =>
    Promise.all(Array.from({ length: count }, (_, at) => send(replicas[at % 2])));

  test('one code that is sent five times at once gives one token', async () => {
    const replicas = await start();
    const client = await registered(replicas[0]);
    for (let round = 0; round < 3; round++) {
      const code = await client.code('alice');
      const answers = await atOnce(5, replicas, (replica) => client.redeem(code, {}, replica));
      expect(answers.map(({ error = 'token' }) => error).sort()).toEqual([
        ...Array(4).fill('invalid_grant'),
        'token',
      ]);
    }
  });

  test('a refresh token works again 76 s later, and after the grace it ends the grant', async () => {
    const clock = movableClock();
    const [one, other] = await start({}, { clock });
    const client = await registered(one);
    const first = await client.signIn('alice');
    const second = await client.refresh(first);
    clock.advance(76_000);
    const retried = await client.refresh(first, {}, other);
    expect([await statusWith(other, second), await statusWith(one, retried)]).toEqual([200, 200]);

    clock.advance(45_000);
    expect(await client.refresh(first)).toMatchObject(INVALID_GRANT);
    expect(await client.refresh(retried, {}, other)).toMatchObject(INVALID_GRANT);
    expect(await statusWith(one, retried)).toBe(401);
    expect(one.records('sign-in').at(-1)).toMatchObject({
      action: 'grant.revoked',
      reason: 'refresh_token_reused',
    });
  });

  test('refreshes at once all work, at a provider that revokes a refresh token that it sees twice', async () => {
    const replicas = await start({}, { provider: { rotates: true } });
    const client = await registered(replicas[0]);
    const tokens = await client.signIn('alice');
    const answers = await atOnce(10, replicas, (replica) => client.refresh(tokens, {}, replica));
    expect(answers.map(({ status }) => status)).toEqual(Array(10).fill(200));
    expect((await client.refresh(answers[7])).status).toBe(200);
  });

  test('a sign-in can change replica at each step, and a consent that is sent twice makes one grant', async () => {
    const [one, other] = await start();
    const client = await registered(other);
    const [here, there] = [one.browser(), other.browser()];
    const { url } = await here.openAs('alice', client.url(), {
      stopAt: ({ pathname }) => pathname === '/oauth/callback',
    });
    for (const entry of here.jar) there.jar.set(...entry);
    const page = await there.open(url);
    for (const entry of there.jar) here.jar.set(...entry);
    const answers = await Promise.all([page, await here.open(page.url)].map((each) => each.press('Allow')));
    const codes = answers.flatMap((answer) => answer.url.searchParams.get('code') ?? []);
    expect(codes).toHaveLength(1);
    expect(await statusWith(one, await client.redeem(codes[0], {}, one))).toBe(200);
  });

  test('a revoked grant ends its tokens, streams and held calls on every replica, and no other grant', async () => {
    const tools = { list_cases: 'cases:read', update_case: { permission: 'cases:write', approval: true } };
    const [one, other] = await start({ cases: { tools } });
    const client = await registered(one);
    const [laptop, phone] = [await client.signIn('alice'), await client.signIn('alice')];
    const caller = callerWith(other, laptop);
    const stream = await caller.open('GET');
    const held = caller.call('update_case', { id: 1 });
    await one.admin.lena.held();

    expect((await client.revoke(laptop.refresh_token, one)).status).toBe(200);
    expect(await statusWith(one, laptop)).toBe(401);
    expect((await held).status).toBe(401);
    await stream.finished;
    expect([await statusWith(other, laptop), await statusWith(other, phone)]).toEqual([401, 200]);
    expect(other.upstream.calls.map(({ message }) => message.params.name)).toEqual(['list_cases']);
  });
}
