//! The log, on standard error. `RUST_LOG` overrides its level.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use creditfleet_config::LogFormat;
use creditfleet_coordinator::JOB_ALERTS;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::output::{BARS, note};

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// For a process that runs unattended.
pub fn service(format: LogFormat) {
    start(format, "info,tokio_postgres=warn");
}

/// For a command that someone watches, and that tells of its job by itself.
pub fn foreground(format: LogFormat) {
    start(format, &format!("warn,{JOB_ALERTS}=off"));
}

/// For the demo, which explains what would otherwise be alerts.
pub fn quiet(format: LogFormat) {
    start(format, "error");
}

fn start(format: LogFormat, level: &str) {
    if FORMAT.set(format).is_err() {
        return;
    }
    let chosen = std::env::var("RUST_LOG").ok().and_then(|levels| levels.parse().ok());
    let filter: Targets = chosen.unwrap_or_else(|| level.parse().expect("our own levels are valid"));
    let log = tracing_subscriber::fmt()
        .with_max_level(LevelFilter::TRACE)
        .with_target(false)
        .with_writer(|| AboveBars);
    match format {
        LogFormat::Json => log.json().flatten_event(true).finish().with(filter).init(),
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).finish().with(filter).init(),
    }
}

/// The error that ends the process, in the log's format.
pub fn last_words(text: &str) {
    match FORMAT.get() {
        Some(LogFormat::Json) => tracing::error!("{text}"),
        _ => note(format!("error: {text}")),
    }
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // With nobody reading the log, there is nobody to tell.
        let _ = BARS.suspend(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
