//! The link and the private Redis, against real servers.

mod acl;
mod cluster;
mod private;
mod sentinel;
mod server;
mod tls;
mod urls;

use creditfleet_store::link::Link;
use redis::{Cmd, FromRedisValue, RedisResult};

/// A command from its words.
fn command(line: &str) -> Cmd {
    let mut command = Cmd::new();
    command.arg(line.split(' ').collect::<Vec<_>>());
    command
}

async fn ask<T: FromRedisValue>(link: &Link, line: &str) -> RedisResult<T> {
    link.query(&command(line)).await
}

fn link(url: &str) -> Link {
    Link::new(url).unwrap()
}

fn has_blocked_client(redis: &creditfleet_testkit::Redis) -> bool {
    !redis.ask::<String>("INFO clients").contains("blocked_clients:0")
}
