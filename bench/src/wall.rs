//! What the default sandbox costs: a shell behind it, beside one that is started directly.

use std::{
    fs,
    io::{self, Read, Write},
    net::{SocketAddr, TcpListener},
    path::Path,
    process::Stdio,
    thread,
    time::Instant,
};

use anyhow::{Context, ensure};
use partywall_child::{Child, Host, Program, Settings};
use partywall_core::identity::Principal;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::figures::{Figures, millis, percentile};

pub(crate) const ADDED_START: &str = "ms added to a start";
pub(crate) const ADDED_MEMORY: &str = "MB added";
pub(crate) const SHARE_OF_RATE: &str = "% of the direct rate";

const STARTS: usize = 21;
const DOWNLOAD_MIB: usize = 2048;

pub(crate) async fn cost(partywall: &Path) -> anyhow::Result<Figures> {
    // A download has a sender, a receiver and the wall between them, so it gets both cores.
    let (pinned, mut both) = (sched_getaffinity(None)?, CpuSet::new());
    [0, 1].into_iter().for_each(|core| both.set(core));
    sched_setaffinity(None, &both)?;
    let figures = measure(partywall).await;
    sched_setaffinity(None, &pinned)?;
    figures
}

async fn measure(partywall: &Path) -> anyhow::Result<Figures> {
    let (folder, source) = (tempfile::tempdir()?, serve_two_downloads()?);
    let mut settings = Settings::new(["sh"]);
    settings.work_root = Some(folder.path().into());
    settings.network = Some(vec![source.to_string().parse()?]);
    let program = Program::new(&Host::new(partywall, ["confine"]), "shell", settings)?;
    let walled = async |command: &str| {
        let Child { stdin, stdout, process, .. } = program.start(&Principal::local(), None).await?;
        Ok::<_, anyhow::Error>((ask(stdin, stdout, command).await?, process))
    };
    let direct = async |command: &str| {
        let mut shell = Command::new("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (stdin, stdout) = shell.stdin.take().zip(shell.stdout.take()).context("no pipes")?;
        Ok::<_, anyhow::Error>(ask(stdin, stdout, command).await?.0)
    };

    let mut added = Vec::new();
    for _ in 0..STARTS {
        let began = Instant::now();
        direct("echo").await?;
        let (without, began) = (began.elapsed(), Instant::now());
        let (_shell, process) = walled("echo").await?;
        added.push(millis(began.elapsed()) - millis(without));
        process.stop().await;
    }

    let download = format!("curl -sS -o /dev/null -w '%{{speed_download}}\\n' http://{source}");
    let ((through, _input), _process) = walled(&download).await?;
    let memory = launchers_megabytes()?;
    let (through, beside): (f64, f64) = (through.parse()?, direct(&download).await?.parse()?);
    program.shut_down().await;
    Ok(Figures::default()
        .and(percentile(added, 50), ADDED_START)
        .and(memory, ADDED_MEMORY)
        .and(through / 1e6, "MB/s through it")
        .and(beside / 1e6, "MB/s directly")
        .and(100.0 * through / beside, SHARE_OF_RATE))
}

/// The line that a shell prints, and its input, which keeps it running.
async fn ask<W: AsyncWrite + Unpin>(
    mut stdin: W,
    stdout: impl AsyncRead + Unpin,
    command: &str,
) -> anyhow::Result<(String, W)> {
    stdin.write_all(format!("{command}\n").as_bytes()).await?;
    Ok((BufReader::new(stdout).lines().next_line().await?.context("the shell ended")?, stdin))
}

/// What the one child's launchers hold beyond the binary's own pages, which the server has already.
fn launchers_megabytes() -> anyhow::Result<f64> {
    let children = |pid: &str| fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
    let ours = children(&std::process::id().to_string())?;
    let is_monitor = |pid: &&str| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(b"confine\0"))
    };
    let monitor = ours.split_whitespace().find(is_monitor).context("there is no launcher")?;
    let mut kibibytes = 0.0;
    for pid in [monitor, children(monitor)?.trim()] {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let own = status
            .lines()
            .filter(|line| line.starts_with("RssAnon:") || line.starts_with("VmPTE:"));
        kibibytes +=
            own.filter_map(|line| line.split_whitespace().nth(1)?.parse::<f64>().ok()).sum::<f64>();
    }
    ensure!(kibibytes > 0.0, "the launchers' memory could not be read");
    Ok(kibibytes * 1024.0 / 1e6)
}

fn serve_two_downloads() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, mebibyte) = (listener.local_addr()?, vec![7; 1 << 20]);
    thread::spawn(move || {
        listener.incoming().take(2).try_for_each(|client| {
            let mut client = client?;
            let _request = client.read(&mut [0; 4096])?;
            write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", DOWNLOAD_MIB << 20)?;
            (0..DOWNLOAD_MIB).try_for_each(|_| client.write_all(&mebibyte))
        })
    });
    Ok(address)
}
