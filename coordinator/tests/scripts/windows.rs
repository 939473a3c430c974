//! No span of a window's length holds more than the window allows, wherever it starts.

use creditfleet_model::Credits;
use creditfleet_model::job::JobOptions;
use creditfleet_model::reply::{Answer, Item, Outcome};
use creditfleet_model::task::Task;
use creditfleet_store::session::{Call, Finished};
use creditfleet_testkit::Redis;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::{Rig, SECOND, answer, item, seeds, task};

const CATALOG: &str = r#"
flat: 2
bulk: { price: 1, batch: { max_items: 8, flush: 0s } }
chat: { usage: { per: 1, meters: { out: { at: /used, most: [most] } }, rates: { "*": { out: 1 } } } }
"#;
const KINDS: [&str; 3] = ["requests", "usage", "credits"];
/// A span has some 64 slots of this many bytes.
const MOST_BYTES: usize = 68 * 34;

/// The reply, and what the provider counts for the call of each of `KINDS`.
fn serve(call: Call, random: &mut Rng) -> (Finished, [u64; 3]) {
    if random.u8(..10) == 0 {
        return (answer(call, Outcome::Transient, Some(Credits::ZERO)), [1, 0, 0]);
    }
    let (mut counted, is_batched) = ([1, 0, 0], call.batched);
    let serve_one = |payload: &bytes::Bytes| {
        let used = serde_json::from_slice::<Value>(payload).unwrap()["most"]
            .as_u64()
            .map(|most| random.u64(1..=most));
        let charge = used.unwrap_or(if is_batched { 1 } else { random.u64(1..=2) });
        counted = [1, counted[1] + used.unwrap_or(0), counted[2] + charge];
        let body = json!({"used": used}).to_string().into();
        Item { body, ..item(Outcome::Success, Some(Credits::whole(charge as i64))) }
    };
    let mut items: Vec<_> = call.payloads.iter().map(serve_one).collect();
    let mut finished = answer(call, Outcome::Success, None);
    finished.reply.as_mut().unwrap().answer =
        if is_batched { Answer::Items(items) } else { Answer::Whole(items.remove(0)) };
    (finished, counted)
}

/// `windows` has each one's kind, size and length in seconds. Returns how many calls were made.
async fn play(redis: &Redis, random: &mut Rng, windows: &[(usize, u64, u64)], steps_a_span: u64) -> usize {
    let written =
        windows.iter().map(|&(kind, size, per)| json!({KINDS[kind]: size, "per": format!("{per}s")}));
    let limits = json!({"credits_per_second": 10_000, "burst": 10_000, "windows": Vec::from_iter(written)});
    let mut rig = Rig::new(redis, &format!("limits: {limits}"), CATALOG).await;
    let made = |number| match random.u8(..3) {
        0 => Task { payload: json!({"most": random.u8(1..=5)}).to_string(), ..task(number, "chat", 1) },
        kind => task(number, ["flat", "bulk"][kind as usize - 1], 1),
    };
    rig.submit("job", &Vec::from_iter((0..400).map(made)), &JobOptions::default()).await;

    let (mut worker, mut open, mut arrived) = (rig.worker(), Vec::new(), Vec::new());
    for _ in 0..200 {
        let (_, _, per) = windows[random.usize(..windows.len())];
        rig.advance(random.u64(..2 * per * SECOND / steps_a_span));
        for call in worker.claim(random.usize(1..4)).await.unwrap().0 {
            let (finished, counted) = serve(call, random);
            open.push(finished);
            arrived.push((rig.now, counted));
        }
        random.shuffle(&mut open);
        let replies = open.split_off(random.usize(..=open.len()));
        if !replies.is_empty() {
            worker.settle(&replies, 0).await.unwrap();
        }
        for &(kind, _, per) in windows {
            let key = format!("cf:{{default}}:span:{} {}", ["calls", "usage", "credits"][kind], per * SECOND);
            let bytes: usize = redis::cmd("HSTRLEN").arg((&key, "slots")).query(&mut rig.redis).unwrap();
            assert!(
                bytes <= MOST_BYTES && (kind > 0 || arrived.is_empty() || bytes > 0),
                "{key} has {bytes} bytes"
            );
            // Redis drops keys by its own clock.
            redis::cmd("PERSIST").arg(&key).exec(&mut rig.redis).unwrap();
        }
    }
    for (&(kind, size, per), (first, (from, _))) in
        windows.iter().flat_map(|window| arrived.iter().enumerate().map(move |call| (window, call)))
    {
        let within = arrived[first..].iter().take_while(|(at, _)| at - from <= per * SECOND);
        let held: u64 = within.map(|(_, counted)| counted[kind]).sum();
        assert!(held <= size, "{held} {} in {per} s, of {windows:?}", KINDS[kind]);
    }
    arrived.len()
}

#[tokio::test]
async fn no_span_holds_more_than_its_window() {
    let redis = Redis::start();
    for seed in seeds(6) {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let window = |number: u64| (random.usize(..3), random.u64(5..30), 3 * random.u64(100..2000) + number);
        let windows: Vec<_> = (0..=seed % 3).map(window).collect();
        assert!(play(&redis, &mut random, &windows, 20).await >= 3);
    }
}

#[tokio::test]
async fn a_spans_state_is_bounded_however_many_calls_it_holds() {
    let calls = play(&Redis::start(), &mut Rng::with_seed(1), &[(0, 100_000, 86_400)], 150).await;
    assert!(calls > 200);
}
