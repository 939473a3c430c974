# Firecrawl. A target's 404 is a successful scrape, and is billed.
# Written from documentation; not tried against the service. Check the prices against your plan.
name: firecrawl
base_url: https://api.firecrawl.dev/v2
key: bearer
timeouts: { request: 70s }
clients_repeat_502: true

reply:
  charge: [/creditsUsed, /data/metadata/creditsUsed]
  request_id: [/id, /data/metadata/scrapeId]
  error: /error
  rules:
    - { http: 403, at: /error, contains: has been banned, outcome: bad_key }
    # A failed scrape is free, unless it was checked for prompt injection or missed the cache under `lockdown`.
    - { http: 403, outcome: invalid, billed: true }
    - { at: /code, is: SCRAPE_LOCKDOWN_CACHE_MISS, outcome: invalid, billed: true }
    - { http: 2xx, at: /success, is: false, outcome: invalid, billed: false }
    - { http: [408, 5xx], at: /success, is: false, outcome: transient, billed: false }
    - { at: /data/metadata/statusCode, is: [4xx, 5xx], reuse: false } # the target's error page
    - { at: /links, lacks: /links, reuse: false }

balance: { path: team/credit-usage, interval: 2s, total: /data/remainingCredits }

fields:
  formats: json
  sources: json
  enterprise: json
  scrapeOptions: json
  limit: number
  timeout: number
  waitFor: number
  maxAge: number
  zeroDataRetention: boolean
  lockdown: boolean
  redactPII: boolean
  mobile: boolean
  onlyMainContent: boolean

search: search

catalog:
  scrape:
    price: 1
    requires: url
    extras:
      - { when: { formats: json }, price: 4 }
      - { when: { formats: question }, price: 4 }
      - { when: { formats: query }, price: 4 }
      - { when: { formats: highlights }, price: 4 }
      - { when: { formats: audio }, price: 4 }
      - { when: { formats: video }, price: 4 }
      - { when: { formats: deterministicJson }, price: 9 }
      - { when: { lockdown: true }, price: 4 }
      - { when: { redactPII: true }, price: 4 }
      - { when: { zeroDataRetention: true }, price: 1 }
  map: { price: 1, requires: url }
  search:
    price: 2 # for each 10 results; scraping them adds the price of 10 scrapes
    requires: query
    paging: { field: limit, depth: { per_page: 10, most: 100 }, items: /data/web }
    hits: { link: /url, title: /title, snippet: /description, empty: { /warning: "*" } }
    cases: [{ when: { enterprise: zdr }, price: 10 }]
    extras:
      - { when: { scrapeOptions: "*" }, price: 10 }
      - { when: { scrapeOptions: "*", enterprise: "*" }, price: 10 } # scraped with zero data retention
      - { when: { /scrapeOptions/formats: json }, price: 40 }
      - { when: { /scrapeOptions/formats: question }, price: 40 }
      - { when: { /scrapeOptions/formats: query }, price: 40 }
      - { when: { /scrapeOptions/formats: highlights }, price: 40 }
      - { when: { /scrapeOptions/formats: audio }, price: 40 }
      - { when: { /scrapeOptions/formats: video }, price: 40 }
      - { when: { /scrapeOptions/formats: deterministicJson }, price: 90 }
      - { when: { /scrapeOptions/lockdown: true }, price: 40 }
      - { when: { /scrapeOptions/redactPII: true }, price: 40 }
    per: { field: limit, each: 10, default: 10, times: sources }
