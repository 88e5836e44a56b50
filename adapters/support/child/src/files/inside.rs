//! Reaching what is in a work folder, while a child may be changing it.
//!
//! Each step opens one name in a folder that is already open, and follows no link. So whatever the
//! child has made or renames, nothing outside is reached.

use std::{fs::File, os::fd::OwnedFd, path::Path};

use partywall_core::agent::{FileError, FolderEntry};
use rustix::{
    fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, mkdirat, open, openat, statat, unlinkat},
    io::Errno,
};

const MAX_ENTRIES: usize = 10_000;

/// Without `NONBLOCK`, opening a pipe would wait for the child.
const READ: OFlags =
    OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// The folder at these names below `work`. With `makes`, those that are missing are made.
pub(super) fn folder(work: &Path, names: &[String], makes: bool) -> Result<OwnedFd, FileError> {
    let flags = READ | OFlags::DIRECTORY;
    names.iter().try_fold(open(work, flags, Mode::empty()).map_err(explain)?, |outer, name| {
        if makes && let Err(error) = mkdirat(&outer, name, Mode::from_raw_mode(0o755)) {
            (error == Errno::EXIST).then_some(()).ok_or(explain(error))?;
        }
        openat(&outer, name, flags, Mode::empty()).map_err(|error| match error {
            Errno::NOTDIR | Errno::LOOP if makes => {
                FileError::InTheWay("Something in the path is not a folder")
            }
            other => explain(other),
        })
    })
}

/// A regular file or a folder.
pub(super) fn entry(work: &Path, names: &[String]) -> Result<File, FileError> {
    let Some((name, outer)) = names.split_last() else {
        return Ok(folder(work, &[], false)?.into());
    };
    let found = openat(folder(work, outer, false)?, name, READ, Mode::empty()).map_err(explain)?;
    let found = File::from(found);
    let kind = found.metadata().map_err(FileError::Failed)?.file_type();
    if kind.is_file() || kind.is_dir() { Ok(found) } else { Err(FileError::NotFound) }
}

/// What is at a path, without opening it.
pub(super) fn look(work: &Path, outer: &[String], name: &str) -> Option<Stat> {
    statat(folder(work, outer, false).ok()?, name, AtFlags::SYMLINK_NOFOLLOW).ok()
}

/// Its files and folders by name, and whether there are more.
pub(super) fn list(folder: &File) -> Result<(Vec<FolderEntry>, bool), FileError> {
    let mut names = Dir::read_from(folder).map_err(explain)?.flatten();
    let describe = |entry: rustix::fs::DirEntry| {
        let name = entry.file_name().to_str().ok().filter(|name| !matches!(*name, "." | ".."))?;
        let about = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let (size, is_folder) = match FileType::from_raw_mode(about.st_mode) {
            FileType::RegularFile => (about.st_size.try_into().ok()?, false),
            FileType::Directory => (0, true),
            _ => return None,
        };
        Some(FolderEntry { name: name.into(), size, is_folder })
    };
    let mut entries = Vec::from_iter(names.by_ref().take(MAX_ENTRIES + 2).filter_map(describe));
    entries.sort_unstable();
    Ok((entries, names.next().is_some()))
}

pub(super) fn remove(work: &Path, outer: &[String], name: &str) -> Result<(), FileError> {
    let is_folder =
        look(work, outer, name).is_some_and(|it| FileType::from_raw_mode(it.st_mode).is_dir());
    let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    unlinkat(folder(work, outer, false)?, name, flags).map_err(explain)
}

pub(super) fn explain(error: Errno) -> FileError {
    match error {
        Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO => FileError::NotFound,
        Errno::ISDIR => FileError::InTheWay("A folder has that name"),
        Errno::NOTEMPTY => FileError::InTheWay("The folder is not empty"),
        Errno::ACCESS | Errno::PERM => {
            FileError::Forbidden("The permissions that the agent has set forbid it")
        }
        other => FileError::Failed(other.into()),
    }
}
