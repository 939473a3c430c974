//! A primary, a replica and three Sentinels.

use std::collections::HashMap;
use std::fs;

use crate::server::{Redis, hosts, words};
use crate::wait_for;

const SERVICE: &str = "fleet";

pub struct Sentinels {
    sentinels: Vec<Redis>,
    servers: [Redis; 2],
}

impl Sentinels {
    pub fn start() -> Sentinels {
        let primary = Redis::with_options(&["--repl-diskless-sync-delay", "0"]);
        let port = primary.port();
        let replica = Redis::launch(|_, _| {
            words(&format!("--repl-diskless-sync-delay 0 --replicaof 127.0.0.1 {port}"))
        });
        wait_for("the replica to catch up", || {
            replica.ask::<String>("INFO replication").contains("master_link_status:up")
        });
        let config = format!(
            "sentinel monitor {SERVICE} 127.0.0.1 {port} 2\nsentinel down-after-milliseconds {SERVICE} 3000\n"
        );
        let sentinel = |_| {
            Redis::launch(|_, folder| {
                fs::write(folder.join("redis.conf"), &config).expect("a config file");
                words("--sentinel")
            })
        };
        Sentinels { sentinels: (0..3).map(sentinel).collect(), servers: [primary, replica] }
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/{SERVICE}", hosts(&self.sentinels))
    }

    /// The server that the last Sentinel, which leads [`Self::fail_over`], names as the primary.
    pub fn primary(&self) -> &Redis {
        let (_, port): (String, u16) =
            self.leader().ask(&format!("SENTINEL GET-MASTER-ADDR-BY-NAME {SERVICE}"));
        self.servers.iter().find(|server| server.port() == port).expect("one of the two servers")
    }

    pub fn sentinels(&mut self) -> &mut [Redis] {
        &mut self.sentinels
    }

    /// Promotes the replica, and returns as soon as one Sentinel names it. The old primary stays
    /// alive and accepts writes for some ten seconds more, until the Sentinels demote it.
    pub fn fail_over(&self) {
        let old = self.primary();
        let replica = self.servers.iter().find(|server| server.port() != old.port()).expect("a replica");
        wait_for("the replica to follow the primary", || {
            let known: Vec<HashMap<String, String>> =
                self.leader().ask(&format!("SENTINEL REPLICAS {SERVICE}"));
            known.iter().any(|facts| facts["flags"] == "slave" && facts["master-link-status"] == "ok")
        });
        let offset = |server: &Redis| server.ask::<redis::InfoDict>("INFO").get::<u64>("master_repl_offset");
        let written = offset(old);
        wait_for("the replica to catch up", || offset(replica) >= written);

        let mut leader = self.leader().connection();
        wait_for("the failover to begin", || {
            redis::cmd("SENTINEL").arg("FAILOVER").arg(SERVICE).exec(&mut leader).is_ok()
        });
        wait_for("the replica's promotion", || self.primary().port() == replica.port());
    }

    fn leader(&self) -> &Redis {
        &self.sentinels[2]
    }
}
