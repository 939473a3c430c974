use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use creditfleet_model::Credits;
use creditfleet_sandbox::{Options, Sandbox};
use creditfleet_testkit::{Redis, free_port, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

pub const KEY: &str = "sk-test-4f9a71c2";

/// A folder with a config, and a sandbox for it to call.
pub struct Fleet {
    pub sandbox: Sandbox,
    pub runtime: Runtime,
    config: Value,
    folder: TempDir,
}

pub struct Process {
    child: Child,
    output: [PathBuf; 2],
}

#[derive(Debug)]
pub struct Done {
    pub out: String,
    pub err: String,
}

impl Fleet {
    /// `config` is laid over settings that keep the tests quick.
    pub fn new(config: Value) -> Self {
        Self::against(Options::default(), config)
    }

    pub fn against(options: Options, config: Value) -> Self {
        let sandbox = Sandbox::new(Options { key: Some(KEY.into()), ..options });
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let quick = json!({
            "base_url": format!("http://{}", listener.local_addr().unwrap()),
            "listen": "127.0.0.1:0",
            "limits": {"credits_per_second": 1000},
            "retry": {"base_delay": "20ms"},
            "lease": "3s",
            "reconcile": {"window": "1s", "billing_lag": "200ms"},
        });
        runtime.spawn(sandbox.clone().run(listener, Default::default()));
        let mut fleet = Self { sandbox, runtime, config: quick, folder: TempDir::new().unwrap() };
        fleet.configure(config);
        fleet
    }

    /// With a Redis of its own.
    pub fn shared(config: Value) -> (Self, Redis) {
        let (mut fleet, redis) = (Self::new(config), Redis::start());
        fleet.configure(json!({"redis": redis.url()}));
        (fleet, redis)
    }

    pub fn configure(&mut self, config: Value) {
        self.config.as_object_mut().unwrap().extend(config.as_object().unwrap().clone());
        self.write("creditfleet.yaml", &format!("{:#}", self.config));
    }

    /// Gives the dashboard a port that the test knows, and returns its address.
    pub fn listen(&mut self) -> String {
        let address = format!("127.0.0.1:{}", free_port());
        self.configure(json!({"listen": address}));
        format!("http://{address}")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes `NAME.jsonl`: searches at one credit each, over all four priorities and three clients.
    pub fn tasks(&self, name: &str, count: usize) {
        let task = |number: usize| {
            let (payload, tags) =
                (json!({"q": format!("{name} {number}")}), json!({"client": format!("c{}", number % 3)}));
            let task = json!({"id": format!("t{number}"), "endpoint": "google/search", "priority": number % 4, "payload": payload, "tags": tags});
            format!("{task}\n")
        };
        self.write(&format!("{name}.jsonl"), &(0..count).map(task).collect::<String>());
    }

    /// Writes `NAME.jsonl`, with the task that `task` gives for each number.
    pub fn write_tasks(&self, name: &str, count: usize, task: impl Fn(usize) -> Value) {
        let lines = (0..count).map(|number| format!("{}\n", task(number)));
        self.write(&format!("{name}.jsonl"), &lines.collect::<String>());
    }

    /// What the sandbox has charged.
    pub fn billed(&self) -> f64 {
        self.sandbox.books().billed.to_f64()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_creditfleet"));
        command.args(arguments.split_whitespace()).current_dir(self.folder.path()).stdin(Stdio::null());
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH"));
        command.env("CREDITFLEET_API_KEY", KEY);
        command
    }

    pub fn launch(&self, command: &mut Command) -> Process {
        static LAUNCHED: AtomicU32 = AtomicU32::new(0);
        let number = LAUNCHED.fetch_add(1, Ordering::Relaxed);
        let output = ["out", "err"].map(|stream| self.path(&format!("{number}.{stream}")));
        let [out, err] = output.each_ref().map(|path| File::create(path).unwrap());
        Process { child: command.stdout(out).stderr(err).spawn().unwrap(), output }
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        self.launch(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn cli(&self, arguments: &str, code: i32) -> Done {
        self.spawn(arguments).exits(code)
    }

    /// A coordinator, once it leads, and workers.
    pub fn start(&self, workers: usize) -> Vec<Process> {
        let mut processes = vec![self.spawn("coordinator")];
        processes.extend((0..workers).map(|_| self.spawn("worker")));
        self.until("the fleet", |status| {
            status["coordinator"] == true && status["workers"].as_array().unwrap().len() == workers
        });
        processes
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.cli("status --json", 0).out).unwrap()
    }

    /// Waits for a status, through any outage.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        wait_for(what, || {
            let output = self.command("status --json").output().unwrap();
            serde_json::from_slice(&output.stdout).is_ok_and(|status| holds(&status))
        });
    }

    #[track_caller]
    pub fn until_served(&self, items: u64) {
        wait_for("calls to be served", || self.sandbox.books().served >= items);
    }

    #[track_caller]
    pub fn results(&self, arguments: &str) -> Vec<Value> {
        json_lines(&self.cli(&format!("results {arguments}"), 0).out)
    }

    /// Each of the job's tasks has one successful result, nothing stays reserved, and the books match the provider's.
    #[track_caller]
    pub fn audit(&self, job: &str, tasks: usize) {
        wait_for("the results in SQL", || {
            json_lines_of(self.command(&format!("results {job}"))).len() >= tasks
        });
        let results = self.results(job);
        let ids: std::collections::HashSet<_> = results.iter().map(|result| &result["id"]).collect();
        assert_eq!((results.len(), ids.len()), (tasks, tasks));
        assert!(results.iter().all(|result| result["status"] == "succeeded"));
        self.until("the books to match", |status| {
            let figure = |name: &str| status["ledger"][name].as_f64().unwrap();
            let booked = figure("confirmed") + figure("reconciled") + figure("unexplained");
            status["budget"]["reserved"] == 0
                && figure("unknown") == 0.0
                && booked == self.sandbox.books().billed.to_f64()
        });
    }

    pub fn get(&self, url: &str, token: Option<&str>) -> Option<(u16, String)> {
        let mut request = creditfleet_client::plain_http().build().unwrap().get(url);
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        self.runtime.block_on(async {
            let reply = request.send().await.ok()?;
            Some((reply.status().as_u16(), reply.text().await.ok()?))
        })
    }
}

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.output[1]).unwrap()
    }

    #[track_caller]
    pub fn until_logged(&self, words: &str) {
        wait_for(words, || self.log().contains(words));
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) -> Done {
        wait_for("a process to exit", || self.child.try_wait().unwrap().is_some());
        let done = Done { out: fs::read_to_string(&self.output[0]).unwrap(), err: self.log() };
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}{}", done.out, done.err);
        assert!(!done.out.contains(KEY) && !done.err.contains(KEY));
        done
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!(
                "--- {}\n{}",
                self.output[1].display(),
                fs::read_to_string(&self.output[1]).unwrap_or_default()
            );
        }
    }
}

impl Done {
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(
            self.out.contains(words) || self.err.contains(words),
            "no `{words}` in:\n{}{}",
            self.out,
            self.err
        );
        self
    }
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn json_lines_of(mut command: Command) -> Vec<Value> {
    json_lines(&String::from_utf8(command.output().unwrap().stdout).unwrap())
}

/// Those of the results that have this value in that field.
pub fn having<'a>(results: &'a [Value], field: &str, value: &str) -> Vec<&'a Value> {
    results.iter().filter(|result| result[field] == value).collect()
}

pub fn balance(credits: i64) -> Options {
    Options { balance: Credits::whole(credits), ..Options::default() }
}

/// Slow enough for a test to act while a job runs.
pub fn slow() -> Value {
    json!({"limits": {"credits_per_second": 40, "burst": 2}})
}

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn runs_that_ended(status: &Value, ending: &str) -> usize {
    status["jobs"].as_array().unwrap().iter().filter(|job| job["ending"] == ending).count()
}
