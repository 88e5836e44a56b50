//! Building a child's file system from its [`View`].
//!
//! Outside, the child is the server's user, and owns what that user owns. So all that is not its
//! owner's is mounted read-only, even a device or a file of `/proc`: that is what protects a mode.

use std::{
    env,
    ffi::{CString, OsString},
    fs::{self, File},
    io::{self, ErrorKind},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{
            ffi::OsStringExt,
            fs::{MetadataExt, symlink},
        },
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{FileType, Mode, OFlags, StatVfsMountFlags, fstat, open, statvfs},
    io::Errno,
    mount::{
        MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_bind_recursive, mount_change,
        mount_remount, unmount,
    },
    process::pivot_root,
};

use super::{
    Doing,
    view::{USER_ID, View},
};
use crate::limits::Limits;

/// Where the new root is put together. Every host has it, and what it hides is opened beforehand.
const STAGING: &str = "/dev";
const DEVICES: [&str; 6] =
    ["/dev/full", "/dev/null", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];
const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/var/tmp", "/tmp"),
];
/// The machine has about 4,000 terminals for everyone.
const TERMINALS: &str = "newinstance,ptmxmode=0666,mode=0620,max=128";
/// These tell of the whole machine's keys and processes.
const BLANK_IN_PROC: [&str; 2] = ["keys", "sched_debug"];

const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// One line of a `mountinfo`.
pub(super) struct Mount {
    pub(super) point: PathBuf,
    pub(super) kind: String,
}

/// All of it but `/proc`, which only a process inside can mount.
pub(super) fn build(view: &View, limits: Limits) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .doing("mounting")?;
    let devices = DEVICES.iter().map(Path::new).filter(|device| device.exists());
    let shown = view.read.iter().chain(&view.write).map(PathBuf::as_path).chain(devices);
    let opened = |path| {
        open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
            .map(|source| (path, source))
            .doing(Path::display(path))
    };
    let sources = shown.map(opened).collect::<io::Result<Vec<_>>>()?;

    make("tmpfs", "/", PLAIN, "mode=0755")?;
    let size = limits.disk_bytes().min(limits.memory_bytes());
    // An empty file takes no room, but the kernel's memory.
    let scratch = format!("mode=1777,size={size},nr_inodes={}", 1024 + size / 8192);
    let private = ["/tmp", "/dev/shm", "/dev/pts"];
    make("tmpfs", "/tmp", PLAIN, &scratch)?;
    make("tmpfs", "/dev/shm", PLAIN, &scratch)?;
    make("devpts", "/dev/pts", MountFlags::NOSUID | MountFlags::NOEXEC, TERMINALS)?;
    fs::create_dir(staged("/proc"))?;
    for (path, text) in &view.made {
        fs::write(with_parents(path)?, text).doing(path.display())?;
    }
    for (path, source) in sources {
        bind(&source, path).doing(format_args!("mounting {}", path.display()))?;
    }
    let links = view.links.iter().map(|(path, target)| (path.as_path(), target.as_path()));
    for (path, target) in links.chain(LINKS.map(|(path, target)| (path.as_ref(), target.as_ref())))
    {
        if staged(path).symlink_metadata().is_err() {
            symlink(target, with_parents(path)?).doing(path.display())?;
        }
    }

    let is_writable = |point: &Path| {
        view.write.iter().any(|folder| point.starts_with(staged(folder)))
            || private
                .iter()
                .any(|path| point == staged(path) && !view.read.contains(Path::new(path)))
    };
    let mounts = list("/proc/self".as_ref())?.into_iter().map(|mount| mount.point);
    mounts
        .filter(|point| point.starts_with(STAGING) && !is_writable(point))
        .try_for_each(|point| seal(&point))
}

/// Mounts `/proc`, makes the new root the only one, and lets go of the old.
pub(super) fn enter() -> io::Result<()> {
    let proc = staged("/proc");
    mount("proc", &proc, "proc", PLAIN | MountFlags::NOEXEC, None).doing("mounting /proc")?;
    for entry in fs::read_dir(&proc)? {
        let (entry, about) =
            entry.and_then(|entry| entry.metadata().map(|about| (entry, about)))?;
        let (name, path) = (entry.file_name(), entry.path());
        // When the server is root, the child owns the kernel's files.
        let is_owned = about.uid() == USER_ID && !about.is_symlink() && name != "1";
        let is_roots_alone = about.is_file() && about.mode() & 0o004 == 0;
        if BLANK_IN_PROC.iter().any(|blank| name == *blank) || (is_owned && is_roots_alone) {
            mount_bind_recursive(staged("/dev/null"), &path).doing(path.display())?;
        } else if is_owned || name == "sys" {
            mount_bind_recursive(&path, &path).doing(path.display())?;
            seal(&path)?;
        }
    }
    env::set_current_dir(STAGING)?;
    pivot_root(".", ".").doing("changing the root")?;
    unmount(".", UnmountFlags::DETACH).doing("leaving the old root")?;
    env::set_current_dir("/")
}

/// The mounts that a process sees.
pub(super) fn list(process: &Path) -> io::Result<Vec<Mount>> {
    let mount = |line: &[u8]| {
        let mut fields = line.split(|byte| *byte == b' ');
        let point = OsString::from_vec(unescape(fields.nth(4)?)).into();
        let kind = fields.skip_while(|field| *field != b"-").nth(1)?;
        Some(Mount { point, kind: String::from_utf8_lossy(kind).into_owned() })
    };
    Ok(fs::read(process.join("mountinfo"))?
        .split(|byte| *byte == b'\n')
        .filter_map(mount)
        .collect())
}

/// The kernel writes white space and `\` as `\` and three octal digits.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        plain.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        plain.extend(rest);
    }
    plain
}

fn staged(path: impl AsRef<Path>) -> PathBuf {
    Path::new(STAGING).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

fn with_parents(path: &Path) -> io::Result<PathBuf> {
    let path = staged(path);
    path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
}

fn make(kind: &str, path: &str, flags: MountFlags, options: &str) -> io::Result<()> {
    fs::create_dir_all(staged(path))?;
    mount(kind, staged(path), kind, flags, &*CString::new(options)?)
        .doing(format_args!("mounting {path}"))
}

fn bind(source: &OwnedFd, path: &Path) -> io::Result<()> {
    let target = with_parents(path)?;
    if FileType::from_raw_mode(fstat(source)?.st_mode).is_dir() {
        fs::create_dir_all(&target)?;
    } else if !target.exists() {
        File::create_new(&target)?;
    }
    Ok(mount_bind_recursive(format!("/proc/self/fd/{}", source.as_raw_fd()), &target)?)
}

/// Makes one mount read-only. The flags that it had outside cannot be taken off, and so are kept.
fn seal(point: &Path) -> io::Result<()> {
    let remounted = statvfs(point).and_then(|about| {
        let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID;
        flags.set(MountFlags::NODEV, about.f_flag.contains(StatVfsMountFlags::NODEV));
        flags.set(MountFlags::NOEXEC, about.f_flag.contains(StatVfsMountFlags::NOEXEC));
        mount_remount(point, flags, "")
    });
    match remounted {
        // Another mount hides it, or a folder that the child cannot enter either.
        Err(error)
            if error == Errno::INVAL
                || error == Errno::ACCESS
                || error.kind() == ErrorKind::NotFound =>
        {
            Ok(())
        }
        outcome => outcome.doing(format_args!("making {} read-only", point.display())),
    }
}
