//! Processor time and resident memory of a process and its descendants, from Linux's `/proc`.

use std::fs;

use anyhow::Context;

/// `/proc` counts time in hundredths of a second, whatever the kernel's own rate.
const TICK_MICROS: f64 = 10_000.0;

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) cpu_micros: f64,
    pub(crate) kib: f64,
}

struct Process {
    id: u32,
    parent: u32,
    ticks: f64,
    /// Those of the children that it has reaped.
    inherited_ticks: f64,
}

impl Usage {
    pub(crate) fn of(root: u32) -> anyhow::Result<Self> {
        let entries = fs::read_dir("/proc")?.flatten();
        let all = Vec::from_iter(
            entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)),
        );
        let mut left = vec![all.iter().find(|it| it.id == root).context("the server has gone")?];
        let mut usage = Self::default();
        while let Some(process) = left.pop() {
            usage.cpu_micros += (process.ticks + process.inherited_ticks) * TICK_MICROS;
            usage.kib += kib(process.id, "VmRSS:").unwrap_or_default();
            left.extend(all.iter().filter(|it| it.parent == process.id));
        }
        Ok(usage)
    }

    pub(crate) fn mib(self) -> f64 {
        self.kib / 1024.0
    }
}

/// This process's alone.
pub(crate) fn own_cpu_micros() -> f64 {
    Process::read(std::process::id()).map_or(f64::NAN, |it| it.ticks * TICK_MICROS)
}

pub(crate) fn parent_of(id: u32) -> Option<u32> {
    Some(Process::read(id)?.parent)
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        let line = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // The command's name may hold spaces, so fields are counted from its closing bracket.
        let fields = Vec::from_iter(line.rsplit_once(')')?.1.split_whitespace());
        let user_and_system = |at: usize| {
            fields.get(at..at + 2)?.iter().map(|it| it.parse::<f64>().ok()).sum::<Option<f64>>()
        };
        let (ticks, inherited_ticks) = (user_and_system(11)?, user_and_system(13)?);
        Some(Self { id, parent: fields.get(1)?.parse().ok()?, ticks, inherited_ticks })
    }
}

/// The most that this process alone has had resident.
pub(crate) fn peak_mib(id: u32) -> anyhow::Result<f64> {
    Ok(kib(id, "VmHWM:").context("the server has gone")? / 1024.0)
}

fn kib(id: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
