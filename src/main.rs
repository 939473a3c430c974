//! The `creditfleet` command.
//!
//! | Module | Job |
//! | --- | --- |
//! | `cli` | the commands and their flags |
//! | `commands` | one file for each command |
//! | `context` | the config, and the ways to Redis, the database and the provider |
//! | `host` | a coordinator, a worker and the dashboard inside this process |
//! | `job` | sending a job, following it, and summing it up |
//! | `exit`, `output`, `logging`, `signals` | exit codes, the terminal, the log, Ctrl-C and SIGTERM |

mod cli;
mod commands;
mod context;
mod exit;
mod host;
mod job;
mod logging;
mod output;
mod signals;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = cli::Cli::parse();
    let done = cli.command.runtime().map_err(Into::into).and_then(|runtime| {
        let done = runtime.block_on(cli.run());
        // A name lookup or a query that hangs must not hold up the exit.
        runtime.shutdown_background();
        done
    });
    done.unwrap_or_else(|error| exit::report(&error)).into()
}
