//! One Redis process.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, io};

use tempfile::TempDir;

use crate::wait_for;

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|socket| socket.local_addr()).expect("a free port").port()
}

/// A server on a loopback port with a folder of its own, killed when dropped. It is
/// `$REDIS_SERVER`, or else redis-server or valkey-server.
pub struct Redis {
    port: u16,
    arguments: Vec<String>,
    process: Child,
    folder: TempDir,
}

impl Redis {
    /// A server that keeps nothing on disk.
    pub fn start() -> Redis {
        Redis::with_options(&[])
    }

    /// A server with further arguments, such as `["--appendonly", "yes"]`.
    pub fn with_options(options: &[&str]) -> Redis {
        Redis::launch(|_, _| options.iter().map(|option| option.to_string()).collect())
    }

    /// Starts a server with the arguments that `prepare` gives for its port and folder. It may also
    /// write `redis.conf` there.
    pub(crate) fn launch(prepare: impl Fn(u16, &Path) -> Vec<String>) -> Redis {
        let mut log = String::new();
        // Another test may take the port before the server does.
        for _ in 0..5 {
            let (port, folder) = (free_port(), TempDir::new().expect("a temporary folder"));
            fs::write(folder.path().join("redis.conf"), "save \"\"\n").expect("a config file");
            let mut arguments = words(&format!("./redis.conf --bind 127.0.0.1 --port {port}"));
            arguments.extend(prepare(port, folder.path()));
            let process = spawn(&arguments, folder.path());
            let mut redis = Redis { port, arguments, process, folder };
            if redis.came_up() {
                return redis;
            }
            log = redis.log();
        }
        panic!("Redis did not start:\n{log}");
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// A new connection as the default user.
    pub fn connection(&self) -> redis::Connection {
        redis::Client::open(self.url()).and_then(|client| client.get_connection()).expect("a connection")
    }

    /// Sends one command, its words parted by spaces, on a new connection.
    #[track_caller]
    pub fn ask<T: redis::FromRedisValue>(&self, command: &str) -> T {
        match redis::Cmd::new().arg(words(command)).query(&mut self.connection()) {
            Ok(reply) => reply,
            Err(error) => panic!("{command}: {error}"),
        }
    }

    /// Every key and its value by turns, at one instant.
    pub fn copy(&self) -> Vec<Vec<u8>> {
        let script = "local all = {} for i, key in ipairs(redis.call('KEYS', '*')) do
            all[2 * i - 1], all[2 * i] = key, redis.call('DUMP', key) end return all";
        redis::cmd("EVAL").arg(script).arg(0).query(&mut self.connection()).unwrap()
    }

    /// Each stream's last id goes back too, as in a replica that is behind.
    pub fn go_back_to(&self, copy: &[Vec<u8>]) {
        let mut all = redis::pipe();
        all.atomic().cmd("FLUSHALL");
        for pair in copy.chunks(2) {
            all.cmd("RESTORE").arg(&pair[0]).arg(0).arg(&pair[1]);
        }
        all.exec(&mut self.connection()).unwrap();
    }

    /// Runs a fixture: one command a line, with its words parted by tabs and any byte written as `%XX`.
    pub fn load(&self, fixture: &str) {
        let mut commands = redis::pipe();
        for line in fixture.lines() {
            let words = line.split('\t').map(|word| percent_encoding::percent_decode_str(word).collect());
            commands.add_command(redis::Cmd::new()).arg(words.collect::<Vec<Vec<u8>>>());
        }
        commands.exec(&mut self.connection()).expect("the fixture loads");
    }

    /// Ends the server as `kill -9` does.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Kills the server if it runs, and starts it again on the same port and folder.
    pub fn restart(&mut self) {
        self.kill();
        // For a moment the port may be the local end of another test's connection.
        wait_for("Redis to start again", || {
            self.process = spawn(&self.arguments, self.folder.path());
            self.came_up()
        });
    }

    /// Goes by the log, which needs no password or certificate and cannot be another server's.
    fn came_up(&mut self) -> bool {
        let mut ready = false;
        wait_for("Redis to start", || {
            let log = self.log();
            ready = log.contains("Ready to accept connections") || log.contains("+monitor master");
            ready || !matches!(self.process.try_wait(), Ok(None))
        });
        ready
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("redis.log")).unwrap_or_default()
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

fn spawn(arguments: &[String], folder: &Path) -> Child {
    let run = |program: PathBuf| -> io::Result<Child> {
        let log = File::create(folder.join("redis.log"))?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()
    };
    match env::var_os("REDIS_SERVER") {
        Some(chosen) => run(chosen.into()),
        None => run("redis-server".into()).or_else(|_| run("valkey-server".into())),
    }
    .expect("redis-server or valkey-server, which `make test` installs")
}

/// The servers' addresses as a URL lists them.
pub(crate) fn hosts(servers: &[Redis]) -> String {
    servers.iter().map(|server| format!("127.0.0.1:{}", server.port)).collect::<Vec<_>>().join(",")
}
