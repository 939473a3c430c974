# Any HTTP API that takes JSON and a bearer key, and answers with ordinary status codes.
# It needs `base_url` and `catalog` in the config. With no charges reported and no balance call,
# each call is booked at its catalog price.
name: plain
key: bearer
reply:
  format: any
  request_id: header X-Request-Id
  error: [/error/message, /error, /message, /detail]
