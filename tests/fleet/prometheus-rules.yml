rule_files: [../../deploy/prometheus-rules.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'creditfleet_leader{job="cf"}', values: 1x20 0x10 }
      - { series: 'creditfleet_requests_total{job="cf",outcome="success"}', values: 0+1000x60 }
      - { series: 'creditfleet_requests_total{job="cf",outcome="throttled"}', values: 0+5x30 200+50x30 }
    alert_rule_test:
      - { eval_time: 20m, alertname: CreditfleetHasNoLeader, exp_alerts: [] }
      - eval_time: 25m
        alertname: CreditfleetHasNoLeader
        exp_alerts:
          - exp_labels: { job: cf }
            exp_annotations: { summary: "No coordinator leads, or none can be scraped. New work waits." }
      - { eval_time: 30m, alertname: CreditfleetIsThrottled, exp_alerts: [] }
      - eval_time: 55m
        alertname: CreditfleetIsThrottled
        exp_alerts:
          - exp_labels: { job: cf }
            exp_annotations: { summary: "Over 1% of calls are throttled." }
