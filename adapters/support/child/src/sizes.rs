//! What each thing in some folders takes on disk.
//!
//! `walkdir` goes by path, and a folder can be too deep to have one. This holds one descriptor at
//! any depth.

use std::{ffi::CString, os::fd::AsFd, path::PathBuf, slice};

use rustix::{
    fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, openat, statat},
    path::Arg,
};

/// An empty file uses up an inode.
const SMALLEST_FILE: u64 = 512;

pub(crate) struct Sizes<'a> {
    tops: slice::Iter<'a, PathBuf>,
    here: Option<Dir>,
    is_listed: bool,
    /// For each level down to here, the folders that are still to be entered.
    levels: Vec<Vec<CString>>,
}

impl<'a> Sizes<'a> {
    pub(crate) fn new(folders: &'a [PathBuf]) -> Self {
        Self { tops: folders.iter(), here: None, is_listed: true, levels: Vec::new() }
    }

    /// The size of the next entry here. What vanishes meanwhile has none.
    fn next_here(&mut self) -> Option<u64> {
        let here = self.here.as_mut().filter(|_| !self.is_listed)?;
        let entry = here.read()?.ok()?;
        let name = entry.file_name();
        let found = statat(here.fd().ok()?, name, AtFlags::SYMLINK_NOFOLLOW);
        let Some(file) = found.ok().filter(|_| name != c"." && name != c"..") else {
            return Some(0);
        };
        let size = u64::try_from(file.st_blocks).unwrap_or_default() * 512;
        if FileType::from_raw_mode(file.st_mode).is_dir() {
            self.levels.last_mut()?.push(name.to_owned());
            return Some(size);
        }
        Some(size.max(SMALLEST_FILE) / u64::max(file.st_nlink as _, 1))
    }

    /// Goes one level down or up, or to the next top. `None` after the last.
    fn move_on(&mut self) -> Option<()> {
        let beside = |name: &std::ffi::CStr| open(self.here.as_ref()?.fd().ok()?, name);
        let entered = match self.levels.last_mut().map(Vec::pop) {
            Some(Some(inner)) => beside(&inner),
            Some(None) => {
                self.here = beside(c"..");
                self.levels.pop();
                None
            }
            None => open(CWD, self.tops.next()?),
        };
        self.is_listed = entered.is_none();
        if entered.is_some() {
            self.here = entered;
            self.levels.push(Vec::new());
        }
        Some(())
    }
}

impl Iterator for Sizes<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        self.next_here().or_else(|| self.move_on().map(|()| 0))
    }
}

fn open(within: impl AsFd, name: impl Arg) -> Option<Dir> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Dir::new(openat(within, name, flags, Mode::empty()).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use std::{fs::File, io::Write};

    use rustix::fs::mkdirat;

    use super::*;

    #[test]
    fn a_file_counts_however_deep_it_lies_and_a_link_leads_nowhere() {
        let [top, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (mut here, name) = (open(CWD, top.path()).unwrap(), "n".repeat(200));
        for _ in 0..40 {
            mkdirat(here.fd().unwrap(), "empty", Mode::RWXU).unwrap();
            mkdirat(here.fd().unwrap(), &name, Mode::RWXU).unwrap();
            here = open(here.fd().unwrap(), &name).unwrap();
        }
        let file = openat(here.fd().unwrap(), "f", OFlags::CREATE | OFlags::WRONLY, Mode::RWXU);
        File::from(file.unwrap()).write_all(&vec![1; 4 << 20]).unwrap();
        std::os::unix::fs::symlink(top.path(), other.path().join("link")).unwrap();
        std::fs::write(other.path().join("g"), vec![1; 1 << 20]).unwrap();

        let total: u64 = Sizes::new(&[top.path().into(), other.path().into()]).sum();
        assert_eq!(total >> 20, 5);
    }
}
