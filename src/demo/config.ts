import { extname, join } from 'node:path';

/** The extension is `.ts` where the source runs without a build. */
const STATUS_SERVER = join(import.meta.dirname, `status-server${extname(import.meta.filename)}`);

/** An ordinary config file, so that the other commands can be tried on it while the demo runs. */
export const demoConfig = (port: number, issuer: string, upstream: string, folder: string) =>
  `publicUrl: http://127.0.0.1:${port}
listen: { port: ${port} }
ops: { port: 0 }
dataDir: ${JSON.stringify(join(folder, 'data'))}
log: { level: warn }
admin: { clients: demo-console }
approvals: { wait: 10m }

issuers:
  - issuer: ${issuer}
login: { clientId: demo-console, requiredClaims: email }
authorizationServer: true

roles:
  reader: [cases:read]
  editor: [cases:read, cases:write, status:write]
  lead: [gatehouse:view, gatehouse:approve, gatehouse:operate]

rules:
  - { match: { domain: example.com }, role: reader }
  - { match: { email: [editor@example.com, automation@example.com] }, role: editor }
  - { match: { email: lead@example.com }, role: lead }

endpoints:
  all: { path: /mcp }

upstreams:
  cases:
    url: ${upstream}
    prefix: ''
    identity: true
    tools:
      list_cases: cases:read
      export_cases: { permission: cases:read, marks: private }
      update_case: { permission: cases:write, audit: 'case:{id}' }
      delete_case: { permission: cases:write, audit: 'case:{id}', approval: true }
    prompts:
      triage_case: cases:write
    resources:
      'case://{id}': cases:read
  status:
    command: ${JSON.stringify([process.execPath, STATUS_SERVER])}
    process: { per: gateway, root: ${JSON.stringify(join(folder, 'homes'))} }
    tools:
      post_public: { permission: status:write, refuseAfter: private }

guards:
  - name: review-bot
    match: { client: review-bot }
    budgets:
      - { calls: 3, per: session }
`;
