//! Comparing paths.

use std::path::{self, Component, Path, PathBuf};

/// Whether one of two real paths is, or holds, the other.
pub(crate) fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// The absolute path without links, as far as it exists yet.
pub(crate) fn real(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    path.components().fold(PathBuf::new(), |mut so_far, part| {
        match part {
            Component::ParentDir => _ = so_far.pop(),
            part => so_far.push(part),
        }
        so_far.canonicalize().unwrap_or(so_far)
    })
}
