# OpenAI, and with another `base_url` any server that is compatible with it. A credit is a US dollar.
# Written from documentation; not tried against the service. `creditfleet catalog sync` adds the rates.
name: openai
base_url: https://api.openai.com/v1
key: bearer
timeouts: { request: 10m }

reply:
  request_id: [header X-Request-Id, /id]
  error: [/error/message, /error, /message]
  rules:
    - { at: /error/code, is: [insufficient_quota, billing_hard_limit_reached], outcome: out_of_credits }
    - { at: /error/type, is: insufficient_quota, outcome: out_of_credits }
    - { http: 429, at: /error/message, contains: request too large, outcome: invalid } # it would never fit the limit
    - { http: 503, at: /error/message, outcome: transient, billed: false }
    - { http: 2xx, at: /error/message, outcome: transient }
    # An answer that was cut off, or has nothing in it.
    - { at: /choices, contains: ['"length"', '"content_filter"'], reuse: false } # any choice's `finish_reason`
    - { at: /status, is: [incomplete, failed, cancelled, queued, in_progress], reuse: false }
    - reuse: false
      lacks:
        - /choices/0/message/content
        - /choices/0/message/tool_calls
        - /choices/0/message/function_call
        - /choices/0/message/audio
        - /choices/0/message/images
        - /choices/0/text
        - /data # embeddings and images
        - /results # moderations
        - /output/0/content/0/text
        - /output/0/name
        - /output/1 # what follows the reasoning

limit:
  header: X-RateLimit-Limit-Requests
  window: 1m
  remaining: X-RateLimit-Remaining-Requests
  reset: X-RateLimit-Reset-Requests

fields:
  messages: json
  max_tokens: number
  max_completion_tokens: number
  max_output_tokens: number
  n: number
  temperature: number
  dimensions: number

# `plus` allows for the words that a server puts round a prompt.
catalog:
  chat/completions:
    requires: [model, messages]
    usage:
      per: 1000000
      by: model
      meters:
        input: { at: /usage/prompt_tokens, most: bytes, plus: 200 }
        cached: { at: /usage/prompt_tokens_details/cached_tokens, within: input }
        cache_write: { at: /usage/prompt_tokens_details/cache_write_tokens, within: input }
        audio_input: { at: /usage/prompt_tokens_details/audio_tokens, within: input }
        output: { at: /usage/completion_tokens, most: [max_completion_tokens, max_tokens], default: 4096 }
        audio_output: { at: /usage/completion_tokens_details/audio_tokens, within: output }
  responses:
    requires: model
    usage:
      per: 1000000
      by: model
      meters:
        input: { at: /usage/input_tokens, most: bytes, plus: 200 }
        cached: { at: /usage/input_tokens_details/cached_tokens, within: input }
        cache_write: { at: /usage/input_tokens_details/cache_write_tokens, within: input }
        output: { at: /usage/output_tokens, most: max_output_tokens, default: 4096 }
  embeddings:
    requires: [model, input]
    usage:
      per: 1000000
      by: model
      meters:
        input: { at: /usage/prompt_tokens, most: bytes }
