//! Child processes: real shells, under the real launcher and the kernel's confinement.

mod confinement;
mod lifetime;
mod pool;

use std::{fs, path::PathBuf, process::Command, sync::LazyLock};

use partywall_child::{Child, Host, Process, Program, Settings};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines},
    process::ChildStdout,
};

use crate::support::{people::principal, soon};

pub(crate) fn host() -> Host {
    static HAS_NAMESPACES: LazyLock<bool> = LazyLock::new(|| {
        Command::new("unshare").args(["-Urnmpf", "true"]).status().is_ok_and(|it| it.success())
    });
    assert!(
        *HAS_NAMESPACES,
        "this test did not run: it needs user namespaces; see docs/sandbox.md"
    );
    Host::new(env!("CARGO_BIN_EXE_launcher"), [""; 0])
}

/// A server's folder, with its configuration in it.
struct Site {
    folder: TempDir,
    host: Host,
}

impl Site {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let config = folder.path().join("partywall.toml");
        fs::write(&config, "secret").unwrap();
        Self { host: host().protect(config).relative_to(folder.path()), folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a file, and the folders that lead to it.
    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn program(&self, change: impl FnOnce(&mut Settings)) -> Program {
        Program::new(&self.host, "shell", settings(change)).unwrap()
    }
}

fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::new(["sh"]);
    settings.work_root = Some("work".into());
    change(&mut settings);
    settings
}

/// A child that runs the commands it is sent.
struct Shell {
    stdin: DuplexStream,
    lines: Lines<BufReader<ChildStdout>>,
    process: Process,
}

impl From<Child> for Shell {
    fn from(Child { stdin, stdout, process, .. }: Child) -> Self {
        Self { stdin, lines: BufReader::new(stdout).lines(), process }
    }
}

impl Shell {
    async fn of(program: &Program, who: &str) -> Self {
        program.start(&principal(who), None).await.unwrap().into()
    }

    async fn send(&mut self, command: &str) {
        self.stdin.write_all(format!("{command}\n").as_bytes()).await.unwrap();
    }

    /// The one line that `command` prints.
    async fn ask(&mut self, command: &str) -> String {
        self.send(command).await;
        match soon(self.lines.next_line()).await.unwrap() {
            Some(line) => line,
            None => panic!("{}", self.process.ended().await),
        }
    }

    async fn can(&mut self, command: &str) -> bool {
        self.ask(&format!("({command}) >/dev/null 2>&1 </dev/null; echo $?")).await == "0"
    }
}

/// Whether any process has `mark` in its name or its command line. A child's own process ids mean
/// nothing out here.
pub(crate) fn is_running(mark: &str) -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let read = |file| {
            String::from_utf8_lossy(&fs::read(process.path().join(file)).unwrap_or_default())
                .into_owned()
        };
        // A zombie has no command line.
        let line = read("cmdline");
        !line.is_empty() && (line + &read("comm")).contains(mark)
    })
}
