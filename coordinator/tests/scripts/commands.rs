//! Counting the commands that each script runs, which measures its work without a clock.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread::JoinHandle;

use creditfleet_testkit::Redis;

const END: &str = "the-watch-ends";

pub struct Watch(JoinHandle<usize>);

impl Watch {
    pub fn start(redis: &Redis) -> Self {
        let mut monitor = TcpStream::connect(("127.0.0.1", redis.port())).unwrap();
        monitor.write_all(b"MONITOR\r\n").unwrap();
        let mut lines = BufReader::new(monitor).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "+OK");
        Self(std::thread::spawn(move || {
            let (mut most, mut in_a_row) = (0, 0);
            for line in lines.take_while(|line| !line.contains(END)) {
                in_a_row = if line.contains(" [0 lua] ") { in_a_row + 1 } else { 0 };
                most = most.max(in_a_row);
            }
            most
        }))
    }

    pub fn most_commands_of_a_script(self, redis: &Redis) -> usize {
        redis.ask::<String>(&format!("ECHO {END}"));
        self.0.join().unwrap()
    }
}
