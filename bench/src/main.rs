//! `bullmq-bench REDIS_URL work URL CONCURRENCY` makes one call a job and keeps the reply as its result.
//! `bullmq-bench REDIS_URL produce FILE` adds a job for each line of a task file.
//! `bullmq-bench REDIS_URL xadd FILE` is the same producer for creditfleet's inbox.

use std::sync::Arc;

use anyhow::{Result, bail};
use bullmq::options::RedisConnectionOptions;
use bullmq::worker::{CancellationToken, ProcessorFn};
use bullmq::{BulkJob, Job, Queue, QueueOptions, Worker, WorkerOptions};
use serde_json::Value;

const QUEUE: &str = "bench";
const JOBS_A_BULK: usize = 500;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let at = |url: &str| RedisConnectionOptions { url: url.into(), ..Default::default() };
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [redis, "work", url, concurrency] => work(at(redis), url.into(), concurrency.parse()?).await,
        [redis, "produce", file] => produce(at(redis), file).await,
        [redis, "xadd", file] => xadd(redis, file),
        _ => bail!("usage: bullmq-bench REDIS_URL (work URL CONCURRENCY | produce FILE | xadd FILE)"),
    }
}

async fn work(connection: RedisConnectionOptions, url: String, concurrency: usize) -> Result<()> {
    let http = reqwest::Client::new();
    let processor: ProcessorFn = Arc::new(move |job: Job, _: CancellationToken| {
        let request = http.post(&url).header("X-API-Key", "bench").json(job.data());
        Box::pin(async move {
            let reply = async { request.send().await?.json::<Value>().await };
            reply.await.map_err(|error| bullmq::Error::ProcessingError(error.to_string()))
        })
    });
    let options = WorkerOptions { connection, concurrency, ..Default::default() };
    let _worker = Worker::with_options(QUEUE, processor, options).await?;
    std::future::pending().await
}

async fn produce(connection: RedisConnectionOptions, file: &str) -> Result<()> {
    let queue = Queue::with_options(QUEUE, QueueOptions { connection, ..Default::default() }).await?;
    let text = std::fs::read_to_string(file)?;
    for lines in text.lines().collect::<Vec<_>>().chunks(JOBS_A_BULK) {
        let job = |line: &&str| Ok(BulkJob::new("search", &serde_json::from_str::<Value>(line)?["payload"]));
        queue.add_bulk(lines.iter().map(job).collect::<Result<_>>()?).await?;
    }
    Ok(())
}

fn xadd(url: &str, file: &str) -> Result<()> {
    let mut connection = redis::Client::open(url)?.get_connection()?;
    let text = std::fs::read_to_string(file)?;
    for lines in text.lines().collect::<Vec<_>>().chunks(JOBS_A_BULK) {
        let mut pipeline = redis::pipe();
        for line in lines {
            let payload = serde_json::from_str::<Value>(line)?["payload"].to_string();
            pipeline.cmd("XADD").arg((
                "cf:{default}:inbox",
                "*",
                "endpoint",
                "google/search",
                "payload",
                payload,
            ));
        }
        pipeline.exec(&mut connection)?;
    }
    Ok(())
}
