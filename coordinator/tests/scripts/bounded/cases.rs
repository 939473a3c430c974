//! Situations that chance seldom brings about.

use creditfleet_model::Credits;
use creditfleet_model::job::JobOptions;
use creditfleet_model::reply::{Answer, Item, Outcome};
use creditfleet_model::task::{Policy, Priority, Task};
use creditfleet_store::session::{Call, Session};
use creditfleet_testkit::Redis;
use serde_json::{Value, json};

use super::provider::CATALOG;
use super::world::{CONFIG, asking, send};
use crate::rig::{Rig, SECOND, answer, item};

/// Each may cost 3 credits.
fn chats(name: &str, count: u64, priority: Priority) -> Vec<Task> {
    let chat = |number| {
        let id = format!("{name}{number}");
        let mut chat = asking(&id, &json!({"at": "chat", "q": id, "most": 6, "client": "acme"}), 0, 0);
        chat.priority = priority;
        chat
    };
    (0..count).map(chat).collect()
}

fn capped(credits: i64) -> JobOptions {
    JobOptions { max_credits: Some(Credits::whole(credits)), ..JobOptions::default() }
}

async fn reply(worker: &mut Session, call: Call, outcome: Outcome, body: Value) {
    let charge = (outcome != Outcome::Success).then_some(Credits::ZERO);
    let (is_batched, item) = (call.batched, Item { body: body.to_string().into(), ..item(outcome, charge) });
    let mut finished = answer(call, outcome, charge);
    finished.reply.as_mut().unwrap().answer =
        if is_batched { Answer::Items(vec![item]) } else { Answer::Whole(item) };
    worker.settle(&[finished], 0).await.unwrap();
}

async fn one_call(worker: &mut Session) -> Call {
    worker.claim(1).await.unwrap().0.remove(0)
}

#[tokio::test]
async fn a_strict_job_keeps_all_of_its_cap_that_it_has_not_spent() {
    let redis = Redis::start();
    let budget = "budget: {daily: 6, by_tag: {client: {acme: {daily: 6}}}}";
    let rig = Rig::new(&redis, &format!("{CONFIG}{budget}"), CATALOG).await;
    assert!(send(&rig, "job", &chats("t", 9, Priority::P1), &capped(6)).await);
    let mut worker = rig.worker();
    for (outcome, left) in [(Outcome::Invalid, 6), (Outcome::Transient, 6), (Outcome::Success, 5)] {
        let call = one_call(&mut worker).await;
        reply(&mut worker, call, outcome, json!({"used": 2})).await;
        let acme =
            rig.store.client_standings(&rig.config.budget.by_tag).await.unwrap().pop_first().unwrap().1;
        assert_eq!([rig.state().await.reserved, acme.reserved], [Credits::whole(left); 2], "{outcome:?}");
    }
}

#[tokio::test]
async fn a_task_waits_for_a_job_that_is_stalled_only_in_part() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, &format!("{CONFIG}budget: {{daily: 6}}"), CATALOG).await;
    let tasks = [chats("urgent", 2, Priority::P0), chats("idle", 1, Priority::P1)].concat();
    assert!(send(&rig, "first", &tasks, &capped(6)).await);
    let degrade = JobOptions { policy: Policy::Degrade, ..JobOptions::default() };
    assert!(send(&rig, "second", &[asking("other", &json!({"at": "detail"}), 0, 0)], &degrade).await);
    let mut worker = rig.worker();
    for call in worker.claim(8).await.unwrap().0 {
        reply(&mut worker, call, Outcome::Transient, json!({})).await;
    }
    rig.shed().await;
    assert_eq!(rig.results(), []);
}

#[tokio::test]
async fn a_waiting_task_falls_under_a_tag_that_is_named_later() {
    let redis = Redis::start();
    let config = |more: &str| format!("{CONFIG}budget: {{by_tag: {{client: {{acme: {{daily: 9}}}}{more}}}}}");
    let mut rig = Rig::new(&redis, &config(""), CATALOG).await;
    let mut task = asking("t", &json!({"at": "detail"}), 0, 0);
    task.tags = Some(json!({"client": "acme", "team": "seo"}).to_string());
    send(&rig, "", &[task], &JobOptions::default()).await;
    let more = config(", team: {seo: {daily: 1}}") + "\nmoney: {per_credit: 0.0025, currency: EUR}";
    rig.config = crate::rig::config_of(&more, CATALOG);
    rig.publish().await;
    rig.leader.count_tags(&rig.config.budget.by_tag.tags()).await.unwrap();
    assert!(rig.worker().claim(1).await.unwrap().0.is_empty());
    rig.heed_news().await;
    let said =
        "It needs 2 credits (0.005 EUR), and the allowance of team seo had 1 credit (0.0025 EUR) left.";
    assert!(rig.results()[0]["detail"].starts_with(said), "{:?}", rig.results());
}

#[tokio::test]
async fn a_late_reply_for_a_twin_that_now_follows_holds_nothing_up() {
    let redis = Redis::start();
    for (at, body) in [("search", json!({})), ("queued", json!({"ticket": "late"}))] {
        let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
        let reuse = Some(crate::rig::REUSE);
        // The second page of the urgent task is the same request as the idle one.
        let mut idle = Task { reuse, ..asking("idle", &json!({"at": at, "page": 2}), 0, 0) };
        idle.priority = Priority::P3;
        let urgent = Task { reuse, ..asking("urgent", &json!({"at": at}), 2, 0) };
        let earlier = asking("earlier", &json!({"at": at}), 0, 0);
        assert!(
            send(&rig, "", &[Task { payload: urgent.payload.clone(), ..earlier }], &JobOptions::default())
                .await
        );
        while rig.state().await.open > 0 {
            let mut worker = rig.worker();
            let (call, page) =
                (one_call(&mut worker).await, json!({"ticket": "first", "items": [{"link": "a"}]}));
            reply(&mut worker, call, Outcome::Success, page).await;
            rig.advance(2 * SECOND);
        }
        rig.store_answers().await;
        assert!(send(&rig, "job", &[idle, urgent], &JobOptions::default()).await);

        let (mut slow, mut worker) = (rig.worker(), rig.worker());
        let lost = one_call(&mut slow).await;
        rig.leader.recover(true).await.unwrap();
        rig.serve().await;
        rig.place().await;
        let call = one_call(&mut worker).await;
        reply(&mut slow, lost, Outcome::Success, body).await;
        reply(&mut worker, call, Outcome::Invalid, json!({})).await;
        rig.sweep().await;
        rig.advance(2 * SECOND);
        for poll in worker.claim(8).await.unwrap().0 {
            reply(&mut worker, poll, Outcome::Success, json!({})).await;
        }
        assert_eq!((rig.results().len(), rig.state().await.open), (4, 0), "{at}");
    }
}

#[tokio::test]
async fn follow_ups_past_a_jobs_most_are_skipped() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
    let options = JobOptions { max_follow_ups: Some(1), ..JobOptions::default() };
    assert!(send(&rig, "job", &[asking("t", &json!({"at": "search"}), 2, 2)], &options).await);
    let mut worker = rig.worker();
    let call = one_call(&mut worker).await;
    reply(
        &mut worker,
        call,
        Outcome::Success,
        json!({"items": [{"link": "a", "name": 1}, {"link": "b", "name": 2}]}),
    )
    .await;
    let skipped: Vec<_> = rig.results().into_iter().filter(|result| result["status"] == "skipped").collect();
    assert_eq!((skipped.len(), &skipped[0]["reason"][..]), (1, "too_large"));
    assert_eq!(rig.state().await.open, 2, "the next page and one follow-up");
}

#[tokio::test]
async fn no_twin_waits_for_the_ticket_of_a_job_that_is_set_aside() {
    let redis = Redis::start();
    for is_behind_already in [false, true] {
        let rig = Rig::new(&redis, CONFIG, CATALOG).await;
        let twin = [Task { reuse: Some(crate::rig::REUSE), ..asking("t", &json!({"at": "queued"}), 0, 0) }];
        let mut worker = rig.worker();
        assert!(send(&rig, "aside", &twin, &JobOptions::default()).await);
        let call = one_call(&mut worker).await;
        reply(&mut worker, call, Outcome::Success, json!({"ticket": "paid"})).await;
        assert!(send(&rig, "job", &twin, &JobOptions::default()).await);
        if is_behind_already {
            assert!(worker.claim(8).await.unwrap().0.is_empty());
        }
        rig.store.hold("aside", true).await.unwrap();
        assert_eq!(worker.claim(8).await.unwrap().0.len(), 1);
    }
}

#[tokio::test]
async fn the_second_look_at_an_empty_page_has_its_price_after_a_late_ticket() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
    assert!(send(&rig, "job", &[asking("t", &json!({"at": "queued"}), 2, 0)], &JobOptions::default()).await);
    let (mut slow, mut worker) = (rig.worker(), rig.worker());
    let lost = one_call(&mut slow).await;
    let price = lost.cost;
    rig.leader.recover(true).await.unwrap();
    rig.advance(2 * SECOND);
    let again = one_call(&mut worker).await;
    reply(&mut worker, again, Outcome::Success, json!({"ticket": "second"})).await;
    reply(&mut slow, lost, Outcome::Success, json!({"ticket": "late"})).await;
    rig.advance(2 * SECOND);
    let poll = one_call(&mut worker).await;
    reply(&mut worker, poll, Outcome::Success, json!({"items": []})).await;
    rig.advance(2 * SECOND);
    assert_eq!(one_call(&mut worker).await.cost, price);
}

#[tokio::test]
async fn two_polls_of_one_ticket_are_one_look_at_an_empty_page() {
    let redis = Redis::start();
    let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
    assert!(send(&rig, "job", &[asking("t", &json!({"at": "queued"}), 2, 0)], &JobOptions::default()).await);
    let (mut slow, mut worker) = (rig.worker(), rig.worker());
    let submit = one_call(&mut slow).await;
    reply(&mut slow, submit, Outcome::Success, json!({"ticket": "first"})).await;
    rig.advance(2 * SECOND);
    let lost = one_call(&mut slow).await;
    rig.leader.recover(true).await.unwrap();
    rig.advance(2 * SECOND);
    let poll = one_call(&mut worker).await;
    reply(&mut worker, poll, Outcome::Success, json!({"items": []})).await;
    reply(&mut slow, lost, Outcome::Success, json!({"items": []})).await;
    rig.advance(2 * SECOND);
    assert!(rig.results().is_empty() && one_call(&mut worker).await.poll().is_none());
}

#[tokio::test]
async fn a_cancelled_task_with_no_job_collects_its_ticket_and_buys_no_further_page() {
    let redis = Redis::start();
    for id in ["plain".into(), crate::rig::gateway_call(1, 1).id] {
        let mut rig = Rig::new(&redis, CONFIG, CATALOG).await;
        send(&rig, "", &[asking(&id, &json!({"at": "queued"}), 2, 0)], &JobOptions::default()).await;
        let mut worker = rig.worker();
        let submit = one_call(&mut worker).await;
        reply(&mut worker, submit, Outcome::Success, json!({"ticket": "paid"})).await;
        let ids = [id];
        assert_eq!(rig.store.cancel_tasks(Some(&ids)).await.unwrap().in_flight, ids);
        for outcome in [Outcome::Transient, Outcome::Success] {
            rig.advance(2 * SECOND);
            let poll = one_call(&mut worker).await;
            reply(&mut worker, poll, outcome, json!({"items": [{"link": "a"}]})).await;
            redis.ask::<()>(&format!("DEL cf:{{default}}:cancelled:{}", ids[0]));
        }
        let statuses = Vec::from_iter(rig.results().into_iter().map(|result| result["status"].clone()));
        assert_eq!(statuses, ["cancelled", "succeeded"], "its second page and its first");
    }
}
