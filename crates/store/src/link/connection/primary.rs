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

/// One server, for as long as it is the primary.
pub struct Primary {
    pub address: HostAndPort,
    pub verdict: watch::Receiver<Verdict>,
}

impl Primary {
    pub fn lasts(&self) -> bool {
        !self.is_ended_by(&self.verdict.borrow())
    }

    pub async fn ended(&self) -> RedisError {
        let _ = self.verdict.clone().wait_for(|verdict| self.is_ended_by(verdict)).await;
        lost("the Sentinels are moving to another primary".to_owned())
    }

    fn is_ended_by(&self, verdict: &Verdict) -> bool {
        !matches!(verdict, Verdict::Primary(primary) if *primary == self.address)
    }
}

pub fn lost(why: String) -> RedisError {
    io::Error::new(io::ErrorKind::ConnectionAborted, why).into()
}
