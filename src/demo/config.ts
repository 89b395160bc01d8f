/** An ordinary config file, so that the other commands can be tried on it while the demo runs. */
export const demoConfig = (port: number, issuer: string, upstream: string, dataDir: string) =>
  `publicUrl: http://127.0.0.1:${port}
listen: { port: ${port} }
ops: { port: 0 }
dataDir: ${JSON.stringify(dataDir)}
log: { level: warn }
admin: { clients: demo-console }
approvals: { wait: 10m }

issuers:
  - issuer: ${issuer}

roles:
  reader: [cases:read]
  editor: [cases:read, cases:write]
  lead: [gatehouse:view, gatehouse:approve, gatehouse:operate]

rules:
  - { match: { domain: example.com }, role: reader }
  - { match: { email: [editor@example.com, automation@example.com] }, role: editor }
  - { match: { email: lead@example.com }, role: lead }

upstreams:
  cases:
    url: ${upstream}
    path: /mcp
    identity: true
    tools:
      list_cases: cases:read
      export_cases: { permission: cases:read, marks: private }
      update_case: { permission: cases:write, audit: 'case:{id}' }
      delete_case: { permission: cases:write, audit: 'case:{id}', approval: true }
      post_public: { permission: cases:write, refuseAfter: private }
    prompts:
      triage_case: cases:write
    resources:
      'case://{id}': cases:read

guards:
  - name: review-bot
    match: { client: review-bot }
    budgets:
      - { calls: 3, per: session }
`;
