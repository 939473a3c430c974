//! Reading a request's body within limits of size, time and memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use creditfleet_model::task::MAX_PAYLOAD_BYTES;
use futures_util::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::refusal::{Code, Refusal};

/// What all the bodies in memory may take together.
const ROOM_BYTES: usize = 48 << 20;
/// A body this small needs no room, so large ones cannot keep ordinary calls out.
const SMALL_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes: usize,
    pub time: Duration,
}

pub const CALL: Limits = Limits { bytes: MAX_PAYLOAD_BYTES, time: Duration::from_secs(10) };

pub struct Room(Arc<Semaphore>);

/// The room of one body. It is to be kept for as long as the body, or a copy of it.
#[derive(Default)]
pub struct Held(Option<OwnedSemaphorePermit>);

impl Default for Room {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(ROOM_BYTES)))
    }
}

impl Room {
    pub async fn read(&self, body: Body, limits: Limits) -> Result<(Vec<u8>, Held), Refusal> {
        let too_large =
            || Code::TooLarge.because(format!("the body is over the limit of {} MB", limits.bytes >> 20));
        if body.size_hint().lower() > limits.bytes as u64 {
            return Err(too_large());
        }
        let reading = async {
            let (mut chunks, mut bytes, mut held) = (body.into_data_stream(), Vec::new(), Held::default());
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|_| Code::BadRequest.because("the body was cut short"))?;
                if bytes.len() + chunk.len() > limits.bytes {
                    return Err(too_large());
                }
                bytes.extend_from_slice(&chunk);
                self.hold(&mut held, bytes.len().saturating_sub(SMALL_BYTES))?;
            }
            Ok((bytes, held))
        };
        let too_slow =
            |_| Code::TooSlow.because(format!("the body did not arrive within {} s", limits.time.as_secs()));
        timeout(limits.time, reading).await.map_err(too_slow)?
    }

    fn hold(&self, held: &mut Held, bytes: usize) -> Result<(), Refusal> {
        let lacking = bytes - held.0.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let mut more = (self.0.clone().try_acquire_many_owned(lacking as u32)).map_err(|_| {
            Code::Unavailable.because("the gateway is receiving too many large bodies at once")
        })?;
        held.0.take().into_iter().for_each(|earlier| more.merge(earlier));
        held.0 = Some(more);
        Ok(())
    }
}
