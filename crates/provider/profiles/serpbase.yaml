# SerpBase. Failures arrive as HTTP 200, with a `status` in the body.
# Written from documentation; not tried against the service. Check the prices against your plan.
name: serpbase
base_url: https://api.serpbase.dev
key: { header: X-API-Key }

reply:
  charge: /credits_charged
  request_id: /request_id
  error: /error
  rules:
    - { at: /status, is: 0, http: 2xx, outcome: success }
    - { at: /status, is: [1000, 1003, 1004], outcome: invalid }
    - { at: /status, is: 1001, outcome: bad_key }
    - { at: /status, is: 1020, outcome: out_of_credits }
    - { at: /status, is: 1029, outcome: throttled }
    - { at: /status, is: [1500, 1502, 1503, 1504], outcome: transient, billed: false }
    - { http: 2xx, outcome: transient } # no status, or a new one: not data
    - { at: /status_code, is: [4xx, 5xx], reuse: false } # a guess at how a scraped site's own error shows

limit: { window: 1s }

balance:
  path: account/credits
  interval: 1s
  total: /credits
  permanent: /permanent_credits
  expiring: /expiring_credits
  expires_at: /expiring_expires_at

fields: { page: number, lat: number, lng: number, zoom: number }

search: google/search

# Where sources differ, this is the dearer price. A search with no results has no list.
catalog:
  google/search:
    price: 1
    requires: q
    paging: { field: page, items: /organic }
    hits: &hits { link: [/link, /url], shown: /display_link, title: /title, snippet: /snippet, empty: { /status: 0 } }
  google/news: { price: 1, requires: q, paging: { field: page, items: /news }, hits: *hits }
  google/news/search: { price: 1, requires: q, paging: { field: page, items: /news }, hits: *hits }
  google/videos: { price: 1, requires: q, paging: { field: page, items: /videos }, hits: *hits }
  google/images: { price: 2, requires: q, paging: { field: page, items: /images }, hits: *hits }
  google/image/search: { price: 1, requires: q, paging: { field: page, items: /images }, hits: *hits }
  google/maps/search:
    price: 2
    requires: q
    paging: { field: page, items: /places }
    hits: { link: /website, link_optional: true, title: /title, snippet: /address, empty: { /status: 0 } }
  google/maps/detail: { price: 3, requires: feature_id }
  web/scrape: { price: 1, requires: url }
  amazon/product: 2
