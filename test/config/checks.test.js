import { readFileSync } from 'node:fs';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { edited, lineOf, problemsOf, project, SAMPLE } from './sample.js';

const said = ({ message, fix }) => `${message} ${fix ?? ''}`;
const atTop = (lines) => ['roles:', `${lines}\nroles:`];
const inUpstream = (lines) => ['    tools:', `    ${lines}\n    tools:`];

afterEach(() => vi.unstubAllEnvs());

describe('loading', () => {
  it('finds nothing wrong with the sample', () => {
    expect(problemsOf(SAMPLE)).toEqual([]);
  });

  it('loads a config that has every section', () => {
    for (const name of ['GATEHOUSE_SECRET', 'CONSOLE_SECRET', 'SECRET', 'CASES_TOKEN'])
      vi.stubEnv(name, name.repeat(8));
    vi.stubEnv('REDIS_URL', 'redis://127.0.0.1');
    expect(problemsOf(readFileSync(new URL('every-section.yaml', import.meta.url), 'utf8'))).toEqual([]);
  });

  it('refuses login over plain http, except on loopback', () => {
    const problemsAt = (url) =>
      problemsOf(edited('https://mcp.acme.test', url, ...atTop('login: { clientId: gatehouse }')));
    expect(problemsAt('http://mcp.acme.test')).toMatchObject([
      { line: 1, message: expect.stringContaining('must be https') },
    ]);
    expect([problemsAt('https://mcp.acme.test'), problemsAt('http://localhost:8080')]).toEqual([[], []]);
  });

  it('reports faults of shape, of policy and of the environment at once, each at its place', () => {
    const text = edited(
      'publicUrl',
      'publicURL',
      'role: reader',
      'role: raeder',
      '[console]',
      "['${UNSET_CLIENT}']",
      '< 100',
      '= 100',
      '[list_secrets]',
      '',
    );
    expect(problemsOf(text).map((each) => [each.line, each.column, said(each)])).toEqual([
      [1, 1, 'unknown key "publicURL" Did you mean "publicUrl"?'],
      [2, 20, expect.stringContaining('UNSET_CLIENT is not set')],
      [10, 43, 'there is no role "raeder" Did you mean "reader"?'],
      [22, 15, expect.stringContaining('Compare with ==')],
      [34, 5, expect.stringContaining('denyTools has no value')],
    ]);
  });

  it('places a fault in a merged map where it is written', () => {
    const text = edited(
      'export_cases: {',
      'export_cases: &base { auditArguments: all,',
      'post_public: {',
      'post_public: { <<: *base,',
    );
    expect(problemsOf(text).map(({ line }) => line)).toEqual([
      lineOf('export_cases'),
      lineOf('export_cases'),
    ]);
  });

  it.each([
    [['email:', 'emial:'], /Did you mean "email"/],
    [['url:', 'uri:'], /Did you mean "url"/],
    [['    url: http://127.0.0.1:1/mcp\n', ''], /url is missing/],
    [['  - issuer', '  issuer'], /expected a list/],
    [['https://auth', 'http://auth'], /must be https/],
    [['acme.test\nadmin', 'acme.test/mcp\nadmin'], /only a scheme/],
    [['role: reader', 'role: reader, deny: true'], /either role or deny/],
    [['{ sub: former }', '{}'], /name at least one/],
    [['alice@acme.test', "'*@acme.test'"], /use domain/],
    [['sub: former', 'issuer: https://auth.acme.test/'], /no issuer.*Did you mean/],
    [['triage: cases:write', 'triage: cases:writ'], /no role holds Did you mean "cases:write"/],
    [['  lead: [gatehouse:approve]\n', ''], /no role may give/],
    [['admin: { clients: [console] }\n', ''], /without the admin API/],
    [['refuseAfter: [private]', 'refuseAfter: [Private]'], /nothing sets the mark/],
    [["'case://{id}'", "'case://../{id}'"], /no safe reading/],
    [["{id}': cases:read", "{id}': { permission: cases:read, audit: '{di}' }"], /no template variable/],
    [["{id}': cases:read", "{id}': { permission: cases:read, allowArgs: a }"], /takes no arguments/],
    [["{id}': cases:read", "{a}-{b}': { permission: cases:read, audit: '{a}' }"], /several ways/],
    [['denyTools', 'upstreams: case\n    denyTools'], /no upstream "case"/],
    [['guards:', 'guards:\n  - name: bot'], /another guard/],
    [['per: session', 'per: 10ms'], /at least 1s/],
    [atTop('listen: { port: 70000 }'), /from 0 to 65535/],
    [atTop('listen: { port: 9464 }'), /port apart/],
    [atTop('audit: { sink: File }'), /Did you mean "file"/],
    [atTop('markTtl: 10'), /duration/],
    [atTop('secret: short'), /32 characters/],
    [atTop('store: { redis: "redis://127.0.0.1" }'), /share a secret/],
    [inUpstream('path: /admin/mcp'), /admin API has/],
    [inUpstream('audiences: https://mcp.acme.test/admin'), /share an audience/],
    [['guards:', '  other: { url: "http://127.0.0.1:1", path: /cases/mcp }\nguards:'], /has the path/],
  ])('fails on %j', (edit, cause) => {
    const errors = problemsOf(edited(...edit)).filter(({ warning }) => !warning);
    expect(errors.map(said)).toEqual([expect.stringMatching(cause)]);
  });

  it('wants the issuer in each granting rule once there are several, and each issuer once', () => {
    expect(problemsOf(edited(...atTop('  - issuer: https://auth.acme.test'))).map(said)).toEqual(
      [/listed twice/, /must name its issuer/, /must name its issuer/].map((cause) =>
        expect.stringMatching(cause),
      ),
    );
  });

  it.each([
    [['[cases:read]', '[cases:read, cases:raed]'], /nothing needs.*Did you mean "cases:read"/],
    [['[cases:read]', "[cases:read, 'cases:*']"], /lone \*/],
    [['[gatehouse:approve]', "['*']", 'triage: cases:write', 'triage: other'], /only a role with \*/],
    [['refuseAfter: [private]', 'refuseAfter: [secret]'], /nothing sets the mark/],
    [['sub: former', "sub: 'auth0|*'"], /no wildcards/],
    [['[list_secrets]', '[prompt:triage]'], /only tools/],
    [['&& args.force', '&& args.force\n        approvers: [self, lead]'], /not a role/],
    [inUpstream('auth: { bearer: $TOKEN_OF_THE_SERVER }'), /with braces/],
  ])('warns of %j, and loads', (edit, cause) => {
    expect(
      project(edited(...edit))
        .load()
        .warnings.map(said),
    ).toEqual([expect.stringMatching(cause)]);
  });

  it.each([
    ['90s', 90_000],
    ['1.5H', 5_400_000],
    ['10 m', 600_000],
    ['500MS', 500],
  ])('reads the duration %s', (written, ms) => {
    expect(project(edited(...atTop(`markTtl: ${written}`))).load().config.markTtl).toBe(ms);
  });
});

describe('${...}', () => {
  const withBearer = (written) => edited(...inUpstream(`auth: { bearer: '${written}' }`));
  const bearerOf = (written, files) =>
    project(withBearer(written), files).load().config.upstreams.cases.auth.bearer;

  it('reads the environment, and files beside the config', () => {
    vi.stubEnv('PART', 'one');
    expect(bearerOf('${PART}-${file:token}', { token: '\uFEFFtwo\r\n' })).toBe('one-two');
  });

  it('takes what it reads as text, never as YAML or as another reference', () => {
    vi.stubEnv('PART', "${HOME}', a: $&");
    expect(bearerOf('${PART}')).toBe("${HOME}', a: $&");
  });

  it('leaves $${ as ${', () => {
    expect(bearerOf('$${PART}')).toBe('${PART}');
  });

  it('fills in a number', () => {
    vi.stubEnv('PORT', '8081');
    expect(project(edited(...atTop("listen: { port: '${PORT}' }"))).load().config.listen.port).toBe(8081);
  });

  it.each([
    ['${UNSET_NAME}', /UNSET_NAME is not set/],
    ['${BLANK}', /BLANK is empty/],
    ['${constructor}', /not set/],
    ['${BLANK:-x}', /no defaults/],
    ['${BLANK', /not closed/],
    ['${file:absent}', /no such file/],
    ['x${file:blank}', /is empty/],
  ])('refuses %s', (written, cause) => {
    vi.stubEnv('BLANK', '');
    expect(problemsOf(withBearer(written), { blank: '\n' }).map(said)).toEqual([
      expect.stringMatching(cause),
    ]);
  });

  it("refuses one in a key, unless the key is a server's name for something", () => {
    expect(problemsOf(edited('sub: former', "claim: { '${NS}/roles': a }")).map(said)).toEqual([
      expect.stringMatching(/not into keys/),
    ]);
    expect(problemsOf(edited('triage:', "'${triage}':"))).toEqual([]);
  });
});
