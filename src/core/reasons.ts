interface Treatment {
  /** The HTTP status, where the answer has not begun. */
  readonly status: number;
  /** The JSON-RPC error code. */
  readonly code: number;
  /** `data.error` in the answer. */
  readonly error: string;
  /** A tool call gets a result with `isError`, which the model reads, in place of a JSON-RPC error. */
  readonly readable?: true;
  /** The caller is told `policy_denied`, so that names cannot be probed. */
  readonly concealed?: true;
}

const unauthorized = { status: 401, code: -31401, error: 'unauthorized' } as const;
const forbidden = { status: 403, code: -31403, error: 'forbidden' } as const;
const concealed = { ...forbidden, concealed: true } as const;
const readable = { ...forbidden, status: 200, readable: true } as const;
const invalid = { status: 400, code: -32600, error: 'bad_request' } as const;
const missing = { status: 404, code: -31404, error: 'not_found' } as const;
const badGateway = { status: 502, code: -31502, error: 'bad_gateway' } as const;
const unavailable = { status: 503, code: -31503, error: 'unavailable' } as const;

const catalogue = {
  missing_token: unauthorized,
  invalid_token: unauthorized,
  origin_denied: forbidden,
  insufficient_scope: forbidden,

  policy_denied: concealed,
  undeclared_capability: concealed,
  unsafe_name: concealed,
  roots_denied: forbidden,
  hook_denied: forbidden,

  no_upstream_credential: readable,
  link_required: readable,
  url_elicitation_denied: { ...forbidden, status: 200 },
  definition_changed: readable,
  tool_denied: readable,
  argument_denied: readable,
  flow_denied: readable,
  content_denied: readable,
  budget_exhausted: readable,
  paused: readable,
  stopped: readable,
  approval_pending: readable,
  approval_denied: readable,
  approval_expired: readable,

  parse_error: { ...invalid, code: -32700 },
  invalid_request: invalid,
  invalid_params: { ...invalid, code: -32602 },
  header_mismatch: { ...invalid, code: -32020 },
  unsupported_version: { ...invalid, code: -32022 },
  http_method_not_allowed: { ...invalid, status: 405 },
  request_too_large: { ...invalid, status: 413 },
  unsupported_media_type: { ...invalid, status: 415 },
  method_not_found: { ...missing, code: -32601 },
  unknown_session: missing,
  unknown_event: missing,
  unknown_request: { ...missing, status: 400 },
  unknown_task: { ...missing, status: 200, code: -32602 },
  unknown_state: { ...missing, status: 200, code: -32602 },
  rate_limited: { status: 429, code: -31429, error: 'too_many_requests' },
  cancelled: { status: 200, code: -31499, error: 'cancelled' },

  upstream_unreachable: badGateway,
  upstream_unauthorized: badGateway,
  upstream_invalid_answer: badGateway,
  upstream_refused: { ...badGateway, error: 'upstream_refused' },
  upstream_timeout: { status: 504, code: -31504, error: 'gateway_timeout' },
  upstream_token_unavailable: unavailable,
  keys_unavailable: unavailable,
  introspection_unavailable: unavailable,
  audit_unavailable: unavailable,
  store_unavailable: unavailable,
  overloaded: unavailable,
  shutting_down: unavailable,
  internal_error: { status: 500, code: -32603, error: 'internal_error' },
} satisfies Record<string, Treatment>;

export type Reason = keyof typeof catalogue;

/** Every reason for which the gate answers in the upstream's place. `docs/answers.md` explains each. */
export const REASONS: Readonly<Record<Reason, Treatment>> = catalogue;

/** Whether the caller may have been told `policy_denied` instead. For `definition_changed`, that is so if the name is not pinned. */
export const mayBeConcealed = (reason: string | undefined) =>
  reason === 'definition_changed' || REASONS[reason as Reason]?.concealed === true;
