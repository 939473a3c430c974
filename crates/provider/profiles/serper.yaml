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

search: search

# Any endpoint takes an array of payloads. To use that, give its entry `batch: { max_items: 100 }`.
# A search with no results may have no list.
catalog:
  search:
    price: 1
    cases: [{ when: { num: "> 10" }, price: 2 }]
    requires: q
    paging: { field: page, items: /organic }
    hits: &hits { link: /link, shown: /displayedLink, title: /title, snippet: /snippet, empty: {} }
  news: { price: 1, requires: q, paging: { field: page, items: /news }, hits: *hits }
  videos: { price: 1, requires: q, paging: { field: page, items: /videos }, hits: *hits }
  places:
    price: 1
    requires: q
    paging: { field: page, items: /places }
    hits: &places { link: /website, link_optional: true, title: /title, snippet: /address, empty: {} }
  scholar: { price: 1, requires: q, paging: { field: page, items: /organic }, hits: *hits }
  patents: { price: 1, requires: q, paging: { field: page, items: /organic }, hits: *hits }
  autocomplete: { price: 1, requires: q }
  images:
    price: 1
    cases: [{ when: { num: "> 10" }, price: 2 }]
    requires: q
    paging: { field: page, items: /images }
    hits: { link: /link, shown: /domain, title: /title, empty: {} }
  shopping:
    price: 2
    requires: q
    paging: { field: page, items: /shopping }
    hits: { link: /link, shown: /source, title: /title, empty: {} }
  maps: { price: 3, paging: { field: page, items: /places }, hits: *places } # by `q`, `placeId` or `cid`
  lens: { price: 3, requires: url, hits: { items: /organic, link: /link, title: /title, empty: {} } }
