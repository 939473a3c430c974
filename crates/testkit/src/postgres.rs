//! One Postgres server.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::server::words;
use crate::{free_port, wait_for};

/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

/// A server on a loopback port with a folder of its own, stopped when dropped.
pub struct Postgres {
    port: u16,
    options: &'static str,
    process: Option<Child>,
    folder: TempDir,
    as_nobody: bool,
}

impl Postgres {
    pub const PASSWORD: &str = "sql-secret";

    pub fn start() -> Postgres {
        Postgres::prepare("").launch()
    }

    /// A server that also speaks TLS, with a certificate for 127.0.0.1 that only [`Self::ca_file`] vouches for.
    pub fn with_tls() -> Postgres {
        let postgres = Postgres::prepare("-c ssl=on");
        postgres.run(
            "openssl",
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=postgres -keyout data/server.key -out data/server.crt \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
        );
        postgres.launch()
    }

    pub fn url(&self) -> String {
        format!("postgres://fleet:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("data/server.crt")
    }

    /// Replaces the rules on who may connect, as written in `pg_hba.conf`, and restarts the server.
    pub fn admit(&mut self, rules: &str) {
        fs::write(self.folder.path().join("data/pg_hba.conf"), rules).expect("the server's rules");
        self.restart();
    }

    /// Ends the server as a crash does, with no checkpoint.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Unlike a kill, this also ends the server's children and frees its shared memory.
            let _ = self.command("pg_ctl", &format!("kill QUIT {}", process.id())).status();
            let _ = process.wait();
        }
    }

    /// Stops the server if it runs, and starts it again on the same port and folder.
    pub fn restart(&mut self) {
        self.stop();
        // For a moment the port may be the local end of another test's connection.
        wait_for("Postgres to start again", || self.came_up());
    }

    fn prepare(options: &'static str) -> Postgres {
        let folder = TempDir::new().expect("a temporary folder");
        let as_nobody = folder.path().metadata().expect("the folder's owner").uid() == 0;
        let password = folder.path().join("password");
        fs::write(&password, Self::PASSWORD).expect("a password file");
        if as_nobody {
            for path in [folder.path(), &password] {
                chown(path, Some(NOBODY), Some(NOBODY)).expect("a folder for nobody");
            }
        }
        let postgres = Postgres { port: 0, options, process: None, folder, as_nobody };
        postgres.run("initdb", "-D data -U fleet --pwfile password -A scram-sha-256 -E UTF8 --no-locale -N");
        postgres
    }

    fn launch(mut self) -> Postgres {
        // Another test may take the port before the server does.
        for _ in 0..5 {
            self.port = free_port();
            if self.came_up() {
                return self;
            }
        }
        panic!("Postgres did not start:\n{}", self.log());
    }

    /// Starts the server, and waits until it is ready or has ended.
    fn came_up(&mut self) -> bool {
        let arguments = format!(
            "-D data -h 127.0.0.1 -p {} -c unix_socket_directories= -c fsync=off {}",
            self.port, self.options
        );
        let log = File::create(self.folder.path().join("log")).expect("a log file");
        let mut process = self.command("postgres", &arguments).stderr(log).spawn().expect("postgres");
        let mut ready = false;
        wait_for("Postgres to start", || {
            ready = self.log().contains("ready to accept connections");
            ready || !matches!(process.try_wait(), Ok(None))
        });
        self.process = ready.then_some(process);
        ready
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    fn run(&self, program: &str, arguments: &str) {
        let output = self.command(program, arguments).output();
        let output = output.unwrap_or_else(|error| panic!("{program}, which `make test` installs: {error}"));
        assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        // Debian keeps the server's programs off the PATH.
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let found = versions.map(|version| version.path().join("bin").join(program));
        let mut command = Command::new(found.filter(|path| path.exists()).max().unwrap_or(program.into()));
        command
            .args(words(arguments))
            .current_dir(self.folder.path())
            .env("LC_ALL", "C")
            .stdin(Stdio::null());
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
