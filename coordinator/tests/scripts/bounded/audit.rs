//! What must hold once every task has ended.

use std::collections::{BTreeMap, HashMap, HashSet};

use creditfleet_model::Credits;
use creditfleet_testkit::Redis;
use serde_json::Value;

use super::provider::{DEAREST, ITEMS_A_PAGE, accounts, page, price, sought_and_empty};
use super::world::{Ended, World};

fn payload(fields: &HashMap<String, String>) -> Value {
    serde_json::from_str(&fields["payload"]).unwrap()
}

/// The results are those of the tasks that were sent, and of those that the provider's answers lead to.
pub fn each_task_ends_once(world: &World) {
    let mut expected: BTreeMap<_, _> = world.roots.keys().map(|id| (format!("{id} page 1"), 1)).collect();
    let (mut found, mut ids) = (BTreeMap::new(), HashSet::new());
    for Ended { fields, .. } in &world.ended {
        let (id, payload) = (&fields["id"], payload(fields));
        assert!(ids.insert(id), "{id} has ended twice");
        if fields["endpoint"] == "detail" {
            *found.entry(format!("children of {}", fields["parent"])).or_default() += 1;
            continue;
        }
        let (first, page) = (fields.get("parent").unwrap_or(id), page(&payload));
        *found.entry(format!("{first} page {page}")).or_default() += 1;
        let (root, (sought, empty)) = (&world.roots[first], sought_and_empty(&payload));
        let stopped = match &fields["status"][..] {
            _ if root.pages == 0 => None,
            "succeeded" if sought == Some(page) => {
                assert_eq!(fields["found_at"], ((page - 1) * ITEMS_A_PAGE + 1).to_string());
                Some("found")
            }
            "succeeded" if page == empty => {
                let request = payload.to_string();
                assert!(world.provider.has_shown_twice(&request), "one look at {request} was believed");
                Some("end")
            }
            "succeeded" if page == root.pages => Some("pages"),
            "succeeded" => expected.insert(format!("{first} page {}", page + 1), 1).and(None),
            _ => (fields["reason"] == "budget").then_some("budget"),
        };
        assert_eq!(fields.get("stopped").map(String::as_str), stopped, "{fields:?}");
        if fields["status"] == "succeeded" && page < empty && root.children > 0 {
            expected.insert(format!("children of {id}"), root.children);
        }
    }
    assert_eq!(found, expected);
}

pub async fn nothing_is_left(world: &World, redis: &Redis) {
    let state = world.rig.state().await;
    assert_eq!((state.reserved, state.credits_in_flight, state.in_flight), (Credits::ZERO, Credits::ZERO, 0));
    assert!(state.spent_today >= world.provider.billed.get("day").copied().unwrap_or_default());
    for (client, standing) in world.rig.store.client_standings(&world.rig.config.budget.by_tag).await.unwrap()
    {
        let billed = world.provider.billed.get(&client.value).copied().unwrap_or_default();
        // An unknown charge counts at its price.
        assert!((billed..=billed + state.unknown).contains(&standing.spent_today), "{client}: {standing:?}");
    }
    let passing = "asked twins calling answered shared whereabouts lane lanes made bounded short stalled delayed \
                   allotted allowance_reserved keep heads turns channel parked calls sweeping";
    for key in redis.ask::<Vec<String>>("KEYS *") {
        let is_passing = passing.split_whitespace().any(|kind| key.split(':').nth(2) == Some(kind));
        assert!(!is_passing && !key.contains("account:job"), "{key} is left");
    }
}

/// Of the day's budget, each job that was short may have kept a remainder too small for its next task.
pub fn no_skipped_task_would_have_fitted(world: &World) {
    for Ended { fields, rivals } in world.ended.iter().filter(|ended| ended.fields["status"] == "skipped") {
        let payload = payload(fields);
        let is_used_up = |account: &String| {
            let remainders = if account == "day" { DEAREST * (rivals - 1) } else { Credits::ZERO };
            world.provider.left(account) < price(&payload) + remainders
        };
        assert!(accounts(&payload).iter().any(is_used_up), "{fields:?} after {:?}", world.provider.billed);
    }
}
