//! The command line, as a person uses it.

mod client;
mod files;
mod quick_start;
mod terminal;
mod tokens;
mod work_folder;

use std::process::Stdio;

use serde_json::Value;
use tokio::process::Command;

use crate::support::{
    program::{Home, Server},
    soon,
};

const CODER: &str = env!("CARGO_BIN_EXE_coder");

/// A command that has ended.
#[derive(Debug)]
struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Ran {
    async fn of(command: &mut Command) -> Self {
        Self::from(soon(command.output()).await.unwrap())
    }

    /// Runs it with its output going to a pipe that nobody reads any more.
    async fn unread(command: &mut Command) -> Self {
        let (_, closed) = std::io::pipe().unwrap();
        let running = command.stdout(closed).stderr(Stdio::piped()).spawn().unwrap();
        Self::from(soon(running.wait_with_output()).await.unwrap())
    }

    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    fn ends(self, status: i32, saying: &str) -> Self {
        assert!(self.status == status && self.stderr.contains(saying), "{saying}: {self:?}");
        self
    }

    #[track_caller]
    fn json(&self) -> Value {
        self.stdout.parse().unwrap_or_else(|_| panic!("{self:?}"))
    }

    /// The id of the task that it told of.
    #[track_caller]
    fn task(&self) -> &str {
        &self.stderr.split_once(": task ").unwrap().1[..36]
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap();
        Self { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

async fn run(home: &Home, args: &[&str]) -> Ran {
    Ran::of(&mut home.partywall(args)).await
}

async fn run_as(home: &Home, token: &str, args: &[&str]) -> Ran {
    Ran::of(home.partywall(args).env("PARTYWALL_TOKEN", token)).await
}

async fn new_token(home: &Home, subject: &str, more: &[&str]) -> String {
    let made = run(home, &[&["token", "new", "--subject", subject], more].concat()).await;
    made.ok().trim().to_owned()
}

async fn serve(home: &Home, args: &[&str]) -> Server {
    home.serve(&[&["--store", "memory"], args].concat()).await
}
