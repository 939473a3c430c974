//! A vendor of models, in OpenAI's shape or in Anthropic's. It bills from prices of its own, and publishes them as a
//! price list, so it shares no arithmetic with the fleet.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use creditfleet_sandbox::{Call, Canned};
use serde_json::{Map, Value, json};

use crate::support::Fleet;

pub const MAX_INPUT: u64 = 6000;
pub const MAX_OUTPUT: u64 = 2000;
const LONG: u64 = 3000;
const MODELS: [&str; 3] = ["m0", "m1", "m2"];
const USUAL_USES: u64 = 10;

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }

    fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    fn of<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len() as u64) as usize]
    }
}

/// In billionths of a dollar for a token, or for a search.
struct Prices {
    input: u64,
    output: u64,
    search: u64,
    /// The priority tier's input and output, in hundredths of the plain ones.
    priority: [u64; 2],
}

pub struct Vendor {
    pub profile: &'static str,
    prices: Vec<Prices>,
    /// The account's default is the dearer tier or region.
    is_dear_by_default: bool,
    random: Random,
    /// In millionths of a dollar.
    pub billed: u64,
}

/// Tokens of input that are plain, read from the cache, written to it and written for long, and of output.
type Tokens = [u64; 5];

impl Vendor {
    pub fn new(profile: &'static str, seed: u64) -> Self {
        let mut random = Random(seed);
        let prices = MODELS.map(|_| Prices {
            input: 400 * (1 + random.below(5)),
            output: 2000 * (1 + random.below(5)),
            search: 1_000_000 * (1 + random.below(4)),
            priority: [random.of(&[175, 200]), random.of(&[175, 200])],
        });
        Self { profile, prices: prices.into(), is_dear_by_default: seed % 4 < 2, random, billed: 0 }
    }

    fn is_openai(&self) -> bool {
        self.profile == "openai"
    }

    /// In hundredths of a billionth. A long call costs double for input, and half as much again for output.
    fn rates(prices: &Prices, tier: &str, is_long: bool) -> Tokens {
        let [input, output] = match tier {
            "priority" => prices.priority,
            "flex" => [50, 50],
            _ => [100, 100],
        };
        let (input, output) = (prices.input * input, prices.output * output);
        let (input, output) = if is_long { (input * 2, output * 3 / 2) } else { (input, output) };
        [input, input / 10, input * 5 / 4, input * 5 / 2, output]
    }

    pub fn price_list(&self) -> Value {
        let long_write = if self.is_openai() { "_above_12hr" } else { "_above_1hr" };
        let write = "cache_creation_input_token_cost";
        let long_write = format!("{write}{long_write}");
        let keys = [
            "input_cost_per_token",
            "cache_read_input_token_cost",
            write,
            &long_write,
            "output_cost_per_token",
        ];
        let listing = |prices: &Prices| {
            let mut listing = json!({
                "litellm_provider": self.profile, "mode": "chat", "max_input_tokens": MAX_INPUT,
                "max_output_tokens": MAX_OUTPUT, "provider_specific_entry": {"us": 1.1},
                "search_context_cost_per_query": {"search_context_size_medium": prices.search as f64 / 1e9},
            });
            for (tier, suffix) in [("", ""), ("flex", "_flex"), ("priority", "_priority")] {
                for (is_long, size) in [(false, ""), (true, "_above_3k_tokens")] {
                    for (key, rate) in keys.iter().zip(Self::rates(prices, tier, is_long)) {
                        listing[format!("{key}{size}{suffix}")] = (rate as f64 / 1e11).into();
                    }
                }
            }
            listing
        };
        Map::from_iter(
            MODELS.iter().zip(&self.prices).map(|(name, prices)| (name.to_string(), listing(prices))),
        )
        .into()
    }

    /// A task with any of the things that change a bill.
    pub fn task(&mut self) -> Value {
        let (is_openai, random) = (self.is_openai(), &mut self.random);
        let mut content = vec![json!({"type": "text", "text": "word ".repeat(random.of(&[1, 20, 200]))})];
        let mut payload = json!({"model": random.of(&MODELS)});
        if random.one_in(5) {
            content.push(match is_openai {
                true => json!({"type": "input_image", "image_url": "https://pictures.example/a.png"}),
                false => json!({"type": "image", "source": {"type": "url", "url": "https://pictures.example/a.png"}}),
            });
        }
        if !random.one_in(4) {
            payload[if is_openai { "max_output_tokens" } else { "max_tokens" }] =
                random.of(&[50, 400]).into();
        }
        let uses = random.one_in(6).then(|| random.of(&[Some(1), Some(1), Some(2), Some(2), Some(3), None]));
        if is_openai {
            payload["service_tier"] =
                random.of(&[None, None, Some("auto"), Some("default"), Some("flex"), Some("fast")]).into();
            payload["prompt_cache_options"] = json!({"ttl": random.of(&["30m", "12h"])});
            payload["input"] = json!([{"role": "user", "content": content}]);
            if let Some(uses) = uses {
                let tools = json!([{"type": "web_search"}]);
                match random.one_in(2) {
                    true => payload["tools"] = tools,
                    false => payload["input"]
                        .as_array_mut()
                        .unwrap()
                        .push(json!({"type": "additional_tools", "tools": tools})),
                }
                payload["max_tool_calls"] = uses.into();
            }
        } else {
            payload["inference_geo"] = random.of(&[None, Some("global"), Some("us")]).into();
            if let Some(ttl) = random.of(&[None, Some("5m"), Some("1h")]) {
                content[0]["cache_control"] = json!({"type": "ephemeral", "ttl": ttl});
            }
            payload["messages"] = json!([{"role": "user", "content": content}]);
            if let Some(uses) = uses {
                payload["tools"] =
                    json!([{"type": "bash_20250124"}, {"type": "web_search_20250305", "max_uses": uses}]);
            }
        }
        json!({"endpoint": if is_openai { "responses" } else { "messages" }, "payload": payload})
    }

    /// What a call uses, and how often it searches. Now and then that is all that its payload allows.
    fn use_for(&mut self, payload: &Value) -> (Tokens, u64) {
        let (text, is_openai, random) = (payload.to_string(), self.is_openai(), &mut self.random);
        let is_greedy = random.one_in(3);
        let mut up_to = |most: u64| if is_greedy { most } else { random.below(most + 1) };
        let most_uses = payload["max_tool_calls"].as_u64().or(payload["tools"][1]["max_uses"].as_u64());
        let searches =
            if text.contains("web_search") { up_to(most_uses.unwrap_or(5 * USUAL_USES)) } else { 0 };
        let image = if text.contains("pictures.example") { up_to(4000) } else { 0 };
        let input = text.len() as u64 / 3 + image + up_to(searches * MAX_INPUT);
        let limit =
            payload["max_output_tokens"].as_u64().or(payload["max_tokens"].as_u64()).unwrap_or(MAX_OUTPUT);
        let output = up_to(limit * if is_openai { 1 } else { searches + 1 });
        let written = if is_openai || text.contains("cache_control") { up_to(input) } else { 0 };
        let for_long = if text.contains("\"12h\"") || text.contains("\"1h\"") { up_to(written) } else { 0 };
        let read = up_to(input - written);
        ([input - written - read, read, written - for_long, for_long, output], searches)
    }

    fn answer(&mut self, payload: &Value) -> (u16, Value) {
        let error = json!({"error": {"type": "api_error", "message": "Something went wrong."}});
        if self.random.one_in(12) {
            return (self.random.of(&[400, 500, 503]), error);
        }
        let (tokens @ [plain, read, written, for_long, output], searches) = self.use_for(payload);
        let tier = match payload["service_tier"].as_str() {
            _ if !self.is_openai() => "standard",
            Some("fast") => "priority",
            None | Some("auto") => {
                if self.is_dear_by_default {
                    "priority"
                } else {
                    "default"
                }
            }
            Some(asked) => asked,
        };
        let usual_region = if self.is_dear_by_default && !self.is_openai() { "us" } else { "global" };
        let region = payload["inference_geo"].as_str().unwrap_or(usual_region);
        let input = plain + read + written + for_long;
        let prices = &self.prices[MODELS.iter().position(|name| payload["model"] == *name).unwrap()];
        let cost: u64 = Self::rates(prices, tier, input > LONG)
            .iter()
            .zip(tokens)
            .map(|(rate, count)| rate * count)
            .sum();
        self.billed += (cost * if region == "us" { 11 } else { 10 }).div_ceil(1_000_000)
            + searches * prices.search / 1000;

        let hidden = self.random.below(output + 1);
        let mut body = match self.is_openai() {
            true => json!({
                "service_tier": tier,
                "output": vec![json!({"type": "web_search_call", "action": {"type": "search"}}); searches as usize],
                "usage": {
                    "input_tokens": input, "output_tokens": output - hidden, "total_tokens": input + output,
                    "input_tokens_details": {
                        "cached_tokens": read, "cache_write_tokens": written + for_long,
                        "cache_write_tokens_details": {"ttl_12h_tokens": for_long},
                    },
                },
            }),
            false => json!({"usage": {
                "input_tokens": plain, "cache_read_input_tokens": read, "output_tokens": output,
                "cache_creation_input_tokens": written + for_long, "inference_geo": region,
                "cache_creation": {"ephemeral_1h_input_tokens": for_long},
                "server_tool_use": {"web_search_requests": searches},
            }}),
        };
        if self.random.one_in(15) {
            body["error"] = error["error"].clone();
            return (self.random.of(&[400, 500]), body);
        }
        (200, body)
    }

    /// Answers the fleet's calls from now on.
    pub fn serve(self, fleet: &Fleet, delay: Duration) -> Arc<Mutex<Self>> {
        let shared = Arc::new(Mutex::new(self));
        let vendor = shared.clone();
        fleet.sandbox.intercept(move |call: &Call| {
            let (http, body) = vendor.lock().unwrap().answer(&call.payloads[0]);
            Some(Canned { http, headers: Vec::new(), body: body.to_string().into(), delay })
        });
        shared
    }
}
