# Serper. An empty account answers 400.
# Written from documentation; not tried against the service. Check the prices against your plan.
name: serper
base_url: https://google.serper.dev
key: { header: X-API-KEY }

reply:
  charge: /credits
  error: /message
  rules:
    - { http: 400, at: /message, contains: not enough credits, outcome: out_of_credits }
    - { http: 403, outcome: bad_key }
    - { http: 5xx, at: /message, outcome: transient, billed: false }
    # A guess at one item's error in a batch: the shape of the others.
    - { http: 2xx, at: /statusCode, is: 4xx, outcome: invalid }
    - { http: 2xx, at: /statusCode, is: 5xx, outcome: transient }

balance: { path: account, interval: 2s, total: /balance } # the vendor does not document this call

fields: { num: number, page: number, autocorrect: boolean }

# Any endpoint takes an array of payloads. To use that: search: { price: 1, batch: { max_items: 100 } }
catalog:
  search: 1
  news: 1
  videos: 1
  places: 1
  scholar: 1
  patents: 1
  autocomplete: 1
  images:
    price: 1
    cases:
      - { when: { num: "> 10" }, price: 2 }
  shopping: 2
  maps: 3
  lens: 3
