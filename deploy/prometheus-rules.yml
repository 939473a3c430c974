# Example alert rules. Every coordinator reports the whole fleet, so each rule takes one of them.
groups:
  - name: creditfleet
    rules:
      - alert: CreditfleetHasNoLeader
        expr: max by (job) (creditfleet_leader) == 0 or absent(creditfleet_leader)
        for: 2m
        annotations: { summary: "No coordinator leads, or none can be scraped. New work waits." }
      - alert: CreditfleetHasNoWorkers
        expr: max by (job) (creditfleet_workers) == 0 and max by (job) (creditfleet_queue_waiting) > 0
        for: 2m
        annotations: { summary: "Tasks are waiting, and no worker is running." }
      - alert: CreditfleetIsPaused
        expr: max by (job) (creditfleet_paused) == 1
        for: 5m
        annotations: { summary: "The fleet is paused. `creditfleet status` says why." }
      - alert: CreditfleetRunsDry
        expr: min by (job) (creditfleet_budget_runway_seconds) < 48 * 3600
        for: 10m
        annotations: { summary: "The credits run out within two days at the present pace." }
      - alert: CreditfleetIsThrottled
        expr: |
          max by (job) (sum by (job, instance) (rate(creditfleet_requests_total{outcome="throttled"}[10m])))
            > 0.01 * max by (job) (sum by (job, instance) (rate(creditfleet_requests_total[10m])))
        for: 10m
        annotations: { summary: "Over 1% of calls are throttled." }
      - alert: CreditfleetTasksDie
        expr: max by (job) (delta(creditfleet_queue_dead[15m])) > 0
        annotations: { summary: "Tasks have failed for good. `creditfleet dead list` says why." }
      - alert: CreditfleetUnexplainedSpending
        expr: max by (job) (delta(creditfleet_credits_unexplained[1h])) > 0
        annotations: { summary: "The balance fell by more than this fleet spent." }
      - alert: CreditfleetLedgerIsBehind
        expr: max by (job) (min_over_time(creditfleet_ledger_backlog[5m])) > 100
        annotations: { summary: "The database is not keeping up, or is down." }
