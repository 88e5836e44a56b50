//! Counting a child's processes and memory, from the `/proc` of its namespaces.

use std::{
    collections::{HashMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::fs::statvfs;

use super::{field, mounts, numbered_in};

/// Going through every open file costs more than the rest, and so is done less often.
const FILES_EVERY: Duration = Duration::from_secs(1);
/// How many counts in a row must be past the limit.
const COUNTS: usize = 5;

/// What a child had when it was last looked at.
pub(super) struct Census {
    /// The file systems of its owner's folders.
    disks: HashSet<u64>,
    processes: Vec<Process>,
    files: Files,
    files_counted_at: Option<Instant>,
}

struct Process {
    /// In `/proc`, that of a thread which has not ended.
    folder: PathBuf,
    status: Vec<u8>,
}

/// The bytes in files that no walk of the owner's folders finds.
#[derive(Default)]
struct Files {
    in_memory: u64,
    deleted_on_disk: u64,
}

impl Census {
    pub(super) fn new(folders: &[PathBuf]) -> Self {
        let disks =
            folders.iter().filter_map(|folder| Some(folder.metadata().ok()?.dev())).collect();
        Self { disks, processes: Vec::new(), files: Files::default(), files_counted_at: None }
    }

    pub(super) fn take(&mut self) {
        let all_but_init = numbered_in("/proc".as_ref()).filter(|(pid, _)| *pid != 1);
        self.processes = all_but_init.filter_map(|(_, folder)| Process::at(folder)).collect();
        if self.files_counted_at.is_none_or(|then| then.elapsed() >= FILES_EVERY) {
            self.count_files();
        }
    }

    pub(super) fn threads(&self) -> u64 {
        self.processes.iter().map(|process| field(&process.status, "Threads:").unwrap_or(1)).sum()
    }

    pub(super) fn deleted_bytes(&self) -> u64 {
        self.files.deleted_on_disk
    }

    /// Processes are read one after another. If one starts or ends meanwhile, the shares of the
    /// others change and a page is counted more than once, so one count proves nothing.
    pub(super) fn holds_more_than(&mut self, limit: u64) -> bool {
        self.counts_more_than(limit)
            && (1..COUNTS).all(|_| {
                self.take();
                self.counts_more_than(limit)
            })
    }

    /// The quick count takes a page once for each process that shares it, so it can only acquit.
    fn counts_more_than(&mut self, limit: u64) -> bool {
        if self.bytes(Process::resident) <= limit {
            return false;
        }
        self.count_files();
        self.bytes(|process| process.share().unwrap_or_else(|| process.resident())) > limit
    }

    /// Shared memory is often both mapped and a file, and is not counted twice.
    fn bytes(&self, count: impl Fn(&Process) -> (u64, u64)) -> u64 {
        let add = |sum: (u64, u64), more: (u64, u64)| (sum.0 + more.0, sum.1 + more.1);
        let (private, mapped) = self.processes.iter().map(count).fold((0, 0), add);
        private + mapped.max(self.files.in_memory)
    }

    fn count_files(&mut self) {
        let file_systems = self.memory_file_systems();
        let mut files = Files {
            in_memory: file_systems.values().sum::<u64>() + system_v_bytes(),
            deleted_on_disk: 0,
        };
        let open =
            self.processes.iter().flat_map(|process| numbered_in(&process.folder.join("fd")));
        let open = open.filter_map(|(_, link)| link.metadata().ok());
        let mut seen = HashSet::new();
        for file in open.filter(|file| {
            file.is_file() && file.nlink() == 0 && seen.insert((file.dev(), file.ino()))
        }) {
            if self.disks.contains(&file.dev()) {
                files.deleted_on_disk += file.blocks() * 512;
            } else if !file_systems.contains_key(&file.dev()) {
                files.in_memory += file.blocks() * 512;
            }
        }
        (self.files, self.files_counted_at) = (files, Some(Instant::now()));
    }

    /// The bytes in each `tmpfs` that it can write in, with those that it has mounted itself.
    fn memory_file_systems(&self) -> HashMap<u64, u64> {
        let mut namespaces = HashSet::new();
        let folders = self.processes.iter().map(|process| &process.folder);
        let mut used = HashMap::new();
        for folder in
            folders.filter(|folder| namespaces.insert(folder.join("ns/mnt").read_link().ok()))
        {
            let mounts =
                mounts::list(folder).into_iter().flatten().filter(|mount| mount.kind == "tmpfs");
            let inside =
                |point: &Path| folder.join("root").join(point.strip_prefix("/").unwrap_or(point));
            used.extend(mounts.filter_map(|mount| written_in(&inside(&mount.point))));
        }
        used.retain(|device, _| !self.disks.contains(device));
        used
    }
}

impl Process {
    /// A process whose first thread has ended shows no memory, though its others go on.
    fn at(folder: PathBuf) -> Option<Self> {
        let read =
            |folder: PathBuf| Some(Self { status: fs::read(folder.join("status")).ok()?, folder });
        let has_memory = |thread: &Self| field(&thread.status, "RssAnon:").is_some();
        let first = read(folder)?;
        if has_memory(&first) {
            return Some(first);
        }
        let mut threads =
            numbered_in(&first.folder.join("task")).filter_map(|(_, folder)| read(folder));
        threads.find(has_memory).or(Some(first))
    }

    /// Its private bytes, and the shared ones that it has mapped.
    fn resident(&self) -> (u64, u64) {
        let bytes = |name| field(&self.status, name).unwrap_or(0) << 10;
        (bytes("RssAnon:") + bytes("VmSwap:") + bytes("VmPTE:"), bytes("RssShmem:"))
    }

    /// The same, with each page divided among the processes that have it.
    fn share(&self) -> Option<(u64, u64)> {
        let summary = fs::read(self.folder.join("smaps_rollup")).ok()?;
        let bytes = |name| field(&summary, name).map(|kibibytes| kibibytes << 10);
        let tables = field(&self.status, "VmPTE:")? << 10;
        Some((bytes("Pss_Anon:")? + bytes("SwapPss:")? + tables, bytes("Pss_Shmem:")?))
    }
}

/// A file system's device and the bytes in it, unless it is read-only and so not the child's.
fn written_in(point: &Path) -> Option<(u64, u64)> {
    let about = statvfs(point).ok()?;
    let is_writable = !about.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY);
    let used = about.f_blocks.saturating_sub(about.f_bfree) * about.f_frsize;
    Some((point.metadata().ok().filter(|_| is_writable)?.dev(), used))
}

fn system_v_bytes() -> u64 {
    const RSS_COLUMN: usize = 14;
    let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    segments
        .lines()
        .filter_map(|line| line.split_whitespace().nth(RSS_COLUMN)?.parse::<u64>().ok())
        .sum()
}
