//! A job's results as a stream of bytes, in flat memory however many they are.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use bytes::Bytes;
use creditfleet_config::{Config, FileFormat, Writing};
use creditfleet_files::export::ResultWriter;
use creditfleet_ledger::{Filter, FleetKey, Ledger};
use creditfleet_model::result::TaskResult;
use futures_util::Stream;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::{Error, Result, on_a_thread};

const CHUNK_BYTES: usize = 64 << 10;
/// A reader who takes nothing for this long is given up.
const READ_WITHIN: Duration = Duration::from_secs(30);

pub struct Download {
    pub ledger: Ledger,
    pub config: std::sync::Arc<Config>,
    /// As a filter has it.
    pub job: String,
    pub writing: Writing,
    /// Who asks, unless they may see everything.
    pub reader: Option<Reader>,
}

/// A key that is told nothing of others' tasks or of the fleet's funds.
pub struct Reader {
    pub key: FleetKey,
    /// The name by which it knows the job.
    pub job: String,
}

/// The detail of a task that was skipped for want of credits has the fleet's figures, so it gives way to `told`.
pub fn hide_funds(result: &mut TaskResult, told: &str) {
    if result.reason.as_deref() == Some("budget") {
        result.detail = Some(told.into());
    }
}

/// Hands over every result that passes the filter, a page at a time.
pub async fn each_result<E: From<creditfleet_ledger::Error>>(
    ledger: &Ledger,
    filter: &Filter,
    mut visit: impl FnMut(TaskResult) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let mut next = Some(0);
    while let Some(after) = next {
        let results;
        (results, next) = ledger.results(filter, after).await?;
        results.into_iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

impl Download {
    pub fn content_type(&self) -> &'static str {
        match self.writing.format {
            FileFormat::JsonLines => "application/x-ndjson",
            FileFormat::Csv => "text/csv; charset=utf-8",
            FileFormat::Tsv => "text/tab-separated-values; charset=utf-8",
            FileFormat::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
        }
    }

    /// A stream that fails halfway ends in an error, so that it is not taken for whole.
    pub fn stream(self) -> Result<impl Stream<Item = io::Result<Bytes>> + Send + use<>> {
        self.writing.check().map_err(Error::BadInput)?;
        let (chunks, mut received) = mpsc::channel(2);
        let mut writing =
            Box::pin(on_a_thread(move || self.write(Chunks(chunks)).map_err(io::Error::other))?);
        let mut has_ended = false;
        Ok(futures_util::stream::poll_fn(move |context| {
            match std::task::ready!(received.poll_recv(context)) {
                Some(chunk) => Some(Ok(chunk)).into(),
                None if has_ended => None.into(),
                None => {
                    let outcome = std::task::ready!(writing.as_mut().poll(context));
                    has_ended = true;
                    outcome.err().map(Err).into()
                }
            }
        }))
    }

    fn write(&self, out: Chunks) -> Result<()> {
        let mut writer =
            ResultWriter::new(BufWriter::with_capacity(CHUNK_BYTES, out), &self.writing, &self.config)?;
        let filter =
            Filter { job: Some(self.job.clone()), bodies: self.writing.needs_bodies(), ..Filter::default() };
        let mut next = Some(0);
        while let Some(after) = next {
            let results;
            (results, next) = Handle::current().block_on(self.page(&filter, after))?;
            results.iter().try_for_each(|result| writer.write(result))?;
        }
        Ok(writer.finish().map(drop)?)
    }

    async fn page(&self, filter: &Filter, after: i64) -> Result<(Vec<TaskResult>, Option<i64>)> {
        let (mut results, next) = self.ledger.results(filter, after).await?;
        if let Some(reader) = &self.reader {
            let answers: Vec<_> =
                results.iter().filter_map(|result| Some(result.reused.as_ref()?.seq)).collect();
            let own = self.ledger.paid_by_key(&reader.key, &answers).await?;
            let reused = results.iter_mut().filter_map(|result| result.reused.as_mut());
            reused.filter(|reused| !own.contains(&reused.seq)).for_each(|reused| reused.from.clear());
            for result in &mut results {
                hide_funds(result, "It needed more than its job or this key could still spend.");
                result.job.clone_from(&reader.job);
            }
        }
        Ok((results, next))
    }
}

struct Chunks(mpsc::Sender<Bytes>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sending = self.0.send_timeout(Bytes::copy_from_slice(bytes), READ_WITHIN);
        Handle::current()
            .block_on(sending)
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
