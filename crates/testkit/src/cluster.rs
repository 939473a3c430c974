//! A Cluster of three primaries.

use crate::server::{Redis, free_port, hosts, words};
use crate::wait_for;

const SLOT_RANGES: [&str; 3] = ["0 5460", "5461 10922", "10923 16383"];

pub struct Cluster {
    nodes: Vec<Redis>,
}

impl Cluster {
    pub fn start() -> Cluster {
        // The default bus port, 10,000 above the clients', may be taken or past 65,535.
        let node =
            |_| Redis::launch(|_, _| words(&format!("--cluster-enabled yes --cluster-port {}", free_port())));
        let nodes = Vec::from(SLOT_RANGES.map(node));
        for (index, node) in nodes.iter().enumerate() {
            node.ask::<()>(&format!("CLUSTER ADDSLOTSRANGE {}", SLOT_RANGES[index]));
            node.ask::<()>(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            let (_, bus_port): (String, u16) = node.ask("CONFIG GET cluster-port");
            for earlier in &nodes[..index] {
                earlier.ask::<()>(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", node.port()));
            }
        }
        wait_for("the Cluster to form", || {
            nodes.iter().all(|node| node.ask::<String>("CLUSTER INFO").contains("cluster_state:ok"))
        });
        Cluster { nodes }
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", hosts(&self.nodes))
    }

    /// The nodes, in the order of their slots.
    pub fn nodes(&mut self) -> &mut [Redis] {
        &mut self.nodes
    }
}
