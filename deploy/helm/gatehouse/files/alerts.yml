# docs/operations.md says what to do about each alert.
groups:
  - name: gatehouse
    rules:
      # increase() misses the first event, because its series first appears at 1.
      # So a series that is younger than the window counts with its whole value.
      - record: gatehouse:decisions:increase5m
        expr: >-
          (gatehouse_decisions_total unless gatehouse_decisions_total offset 5m)
          or increase(gatehouse_decisions_total[5m])
      - record: gatehouse:upstream_errors:increase5m
        expr: >-
          (gatehouse_upstream_errors_total unless gatehouse_upstream_errors_total offset 5m)
          or increase(gatehouse_upstream_errors_total[5m])
      - record: gatehouse:key_fetches:increase5m
        expr: >-
          (gatehouse_key_fetches_total unless gatehouse_key_fetches_total offset 5m)
          or increase(gatehouse_key_fetches_total[5m])
      - record: gatehouse:audit_failures:increase5m
        expr: >-
          (gatehouse_audit_failures_total unless gatehouse_audit_failures_total offset 5m)
          or increase(gatehouse_audit_failures_total[5m])
      - record: gatehouse:store_errors:increase5m
        expr: >-
          (gatehouse_store_errors_total unless gatehouse_store_errors_total offset 5m)
          or increase(gatehouse_store_errors_total[5m])
      - record: gatehouse:store_losses:increase5m
        expr: >-
          (gatehouse_store_losses_total unless gatehouse_store_losses_total offset 5m)
          or increase(gatehouse_store_losses_total[5m])
      - record: gatehouse:webhook_deliveries:increase5m
        expr: >-
          (gatehouse_webhook_deliveries_total unless gatehouse_webhook_deliveries_total offset 5m)
          or increase(gatehouse_webhook_deliveries_total[5m])

      - alert: GatehouseDown
        expr: up{job="gatehouse"} == 0 or absent(up{job="gatehouse"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A Gatehouse replica cannot be scraped, or none is found.

      - alert: GatehouseAuditFailing
        expr: gatehouse_audit_healthy == 0 or gatehouse:audit_failures:increase5m > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} failed to write its audit trail, and refuses calls while it cannot.'

      - alert: GatehouseStoreFailing
        expr: sum by (namespace) (gatehouse:store_errors:increase5m) > 0
        labels: { severity: critical }
        annotations:
          summary: The store failed, and calls that need it are refused while it does.

      - alert: GatehouseStoreLostData
        expr: sum by (namespace) (gatehouse:store_losses:increase5m) > 0
        labels: { severity: critical }
        annotations:
          summary: The store lost data. Controls and marks were restored, but budgets may have started again.

      - alert: GatehouseKeysNotFetched
        expr: sum by (namespace, issuer) (gatehouse:key_fetches:increase5m{outcome="failure"}) > 0
        labels: { severity: warning }
        annotations:
          summary: The keys of {{ $labels.issuer }} could not be fetched.

      - alert: GatehouseReloadFailed
        expr: gatehouse_config_reload_failed == 1
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} rejected a change of its config, and keeps the one before.'

      - alert: GatehouseDefinitionDrift
        expr: max by (namespace, upstream) (gatehouse_drifted_definitions) > 0
        labels: { severity: warning }
        annotations:
          summary: Definitions of {{ $labels.upstream }} differ from the lock file, and are withheld.

      - alert: GatehouseManyRefusals
        expr: >-
          sum by (namespace, upstream) (gatehouse:decisions:increase5m{
            reason=~"policy_denied|undeclared_capability|unsafe_name|tool_denied|argument_denied|flow_denied"
          }) >= 20
        labels: { severity: warning }
        annotations:
          summary: The policy refused 20 or more requests to {{ $labels.upstream }} in five minutes.

      - alert: GatehouseBudgetReached
        expr: sum by (namespace, upstream) (gatehouse:decisions:increase5m{reason="budget_exhausted"}) > 0
        labels: { severity: warning }
        annotations:
          summary: A caller of {{ $labels.upstream }} has used up a budget.

      - alert: GatehouseApprovalsWaiting
        expr: max by (namespace) (gatehouse_pending_approvals) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Calls have been waiting for a person's decision for five minutes.

      - alert: GatehouseWebhookFailing
        expr: sum by (namespace) (gatehouse:webhook_deliveries:increase5m{outcome!="delivered"}) > 0
        labels: { severity: warning }
        annotations:
          summary: A message about an approval did not reach the webhook.

      # upstream_refused is left out: a caller's own bad request can cause it.
      - alert: GatehouseUpstreamErrors
        expr: >-
          sum by (namespace, upstream, reason) (
            gatehouse:upstream_errors:increase5m{reason!="upstream_refused"}
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: Requests to {{ $labels.upstream }} failed with {{ $labels.reason }}.
