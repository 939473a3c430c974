# Anthropic. A credit is a US dollar, and an empty account answers 400.
# Written from documentation; not tried against the service. `creditfleet catalog sync` adds the rates.
name: anthropic
base_url: https://api.anthropic.com/v1
key: { header: x-api-key }
request: { headers: { anthropic-version: "2023-06-01" } }
timeouts: { request: 10m }

reply:
  request_id: [header request-id, /request_id, /id]
  error: /error/message
  rules:
    - { http: 400, at: /error/message, contains: [credit balance, API usage limits], outcome: out_of_credits }
    - { http: 529, outcome: transient, billed: false } # overloaded
    # An answer that was cut off, or has nothing in it.
    - { at: /stop_reason, is: [max_tokens, model_context_window_exceeded, pause_turn, refusal], reuse: false }
    - { lacks: [/content/0/text, /content/0/name, /content/1], reuse: false }

limit:
  header: anthropic-ratelimit-requests-limit
  window: 1m
  remaining: anthropic-ratelimit-requests-remaining
  reset: anthropic-ratelimit-requests-reset

fields: { messages: json, max_tokens: number, temperature: number }

# `input_tokens` leaves out what was read from the cache or written to it. `plus` allows for the system prompt
# that comes with tools.
catalog:
  messages:
    requires: [model, messages]
    usage:
      per: 1000000
      by: model
      meters:
        input: { at: /usage/input_tokens, most: bytes, plus: 1000 }
        cached: { at: /usage/cache_read_input_tokens, beside: input }
        cache_write: { at: /usage/cache_creation_input_tokens, beside: input }
        cache_write_1h: { at: /usage/cache_creation/ephemeral_1h_input_tokens, within: cache_write }
        output: { at: /usage/output_tokens, most: max_tokens, default: 4096 }
