import { startUpstream } from '../support/upstream.js';
import { startBounded } from './world.js';

/** A gateway whose approval webhook is a server that answers with `answer`. */
export async function start(webhook, answer = ({ response }) => response.end()) {
  const { url, received } = await startUpstream(answer);
  const gateway = await startBounded({
    approvals: { wait: '0s', maxPending: 200, webhook: { url: `${url}/hook-secret`, ...webhook } },
    resources: { 'vault://{name}': { permission: 'cases:read', approval: true } },
  });
  return { ...gateway, received };
}
