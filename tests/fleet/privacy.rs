//! What other users of the machine can see.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use creditfleet_sandbox::Canned;
use creditfleet_testkit::wait_for;
use serde_json::json;

use crate::oversized::after;
use crate::support::Fleet;

const LEDGER: [&str; 3] = ["ledger.db", "ledger.db-wal", "ledger.db-shm"];

fn mode(fleet: &Fleet, file: &str) -> u32 {
    fs::metadata(fleet.path(file)).unwrap().permissions().mode() & 0o777
}

#[test]
fn a_ledger_is_its_users_alone_whatever_it_was() {
    let (fleet, _redis) = Fleet::shared(json!({"database": "sqlite://ledger.db"}));
    let _coordinator = fleet.launch(&mut after("umask 0", &fleet.command("coordinator")));
    fleet.until("the coordinator", |status| status["coordinator"] == true);
    assert_eq!(LEDGER.map(|file| mode(&fleet, file)), [0o600; 3]);
    for file in LEDGER {
        fs::set_permissions(fleet.path(file), Permissions::from_mode(0o644)).unwrap();
    }
    fleet.cli("report", 0);
    assert_eq!(LEDGER.map(|file| mode(&fleet, file)), [0o600; 3]);
}

#[test]
fn a_run_keeps_its_own_files_private_and_its_output_follows_the_umask() {
    let fleet = Fleet::new(json!({}));
    fleet.tasks("job", 1);
    fleet.launch(&mut after("umask 002", &fleet.command("run job.jsonl -o out.csv"))).exits(0);
    assert_eq!(mode(&fleet, "out.csv"), 0o664);
    let own = ["", "ledger.db", "redis.log", "appendonlydir", "appendonlydir/appendonly.aof.manifest"];
    assert_eq!(own.map(|file| mode(&fleet, &format!(".creditfleet/{file}")) & 0o077), [0; 5]);
}

#[test]
fn on_loopback_payloads_and_replies_need_the_printed_token() {
    let (mut fleet, _redis) = Fleet::shared(json!({}));
    let site = fleet.listen();
    let refusal = json!({"status": 1000, "error": "secret reply"}).to_string();
    fleet.sandbox.intercept(move |_| Some(Canned { body: refusal.clone().into(), ..Canned::refusal(1000) }));
    let processes = fleet.start(1);
    fleet.write("a.txt", "secret question");
    fleet.cli("submit a.txt --endpoint google/search --job a --wait", 4);
    let log = processes[0].log();
    let token = &log.split_once(&format!("{site}/?token=")).unwrap().1[..32];

    for (path, status) in [("/?", 200), ("/job?name=a", 200), ("/task?job=a&id=task-1", 403)] {
        let shows = |more: &str, bearer| {
            let (status, page) = fleet.get(&format!("{site}{path}{more}"), bearer).unwrap();
            (status, page.contains("secret"))
        };
        wait_for(path, || shows(&format!("&token={token}"), None) == (200, true));
        assert_eq!(shows("", Some(token)), (200, true));
        assert_eq!([shows("", None), shows("&token=", None), shows("", Some("wrong"))], [(status, false); 3]);
    }
    assert_eq!(fleet.get(&format!("{site}/metrics"), None).unwrap().0, 200);
}
