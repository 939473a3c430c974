//! Which server the Sentinels take for the primary, and for how long.

use std::io;

use redis::RedisError;
use tokio::sync::watch;

pub type HostAndPort = (String, u16);

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Pending,
    Promoting,
    Primary(HostAndPort),
    Unknown(String),
}

/// The time for which one server is the primary.
pub struct Reign {
    pub primary: HostAndPort,
    pub verdict: watch::Receiver<Verdict>,
}

impl Reign {
    pub fn lasts(&self) -> bool {
        !self.is_ended_by(&self.verdict.borrow())
    }

    pub async fn ended(&self) -> RedisError {
        let _ = self.verdict.clone().wait_for(|verdict| self.is_ended_by(verdict)).await;
        lost("the Sentinels are moving to another primary".to_owned())
    }

    fn is_ended_by(&self, verdict: &Verdict) -> bool {
        !matches!(verdict, Verdict::Primary(primary) if *primary == self.primary)
    }
}

pub fn lost(why: String) -> RedisError {
    io::Error::new(io::ErrorKind::ConnectionAborted, why).into()
}
