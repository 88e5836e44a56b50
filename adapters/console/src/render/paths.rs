//! An agent's paths, as its owner knows them.

use std::path::Path;

use partywall_core::{identity::Principal, sessions::Caller};

/// The path of one owner's work folder, with a slash at its end.
#[derive(Clone, Default)]
pub(crate) struct Paths(Option<String>);

impl Paths {
    pub(crate) fn of(caller: &Caller, owner: &Principal) -> Self {
        Self(caller.folder(owner.actor().cloned()).map(|it| format!("{}/", it.path().display())))
    }

    #[cfg(test)]
    pub(super) fn at(folder: &str) -> Self {
        Self(Some(folder.into()))
    }

    pub(super) fn is_folder(&self, path: &str) -> bool {
        self.0.as_deref().is_some_and(|folder| Path::new(folder) == Path::new(path))
    }

    /// Text that only mentions a path, such as a file's content, is shown as it is.
    pub(super) fn relative_if_path(&self, text: &str) -> String {
        let is_path = self.0.as_ref().is_some_and(|folder| text.rfind(folder) == Some(0))
            && !text.contains('\n');
        if is_path { self.relative(text) } else { text.into() }
    }

    pub(super) fn has_folder(&self) -> bool {
        self.0.is_some()
    }

    /// Takes the folder off the front of each path that begins with it, unless the rest would then
    /// read as something else.
    pub(super) fn relative(&self, text: &str) -> String {
        let Some(folder) = &self.0 else { return text.into() };
        let (mut shown, mut from) = (String::new(), 0);
        for (at, _) in text.match_indices(folder) {
            let (before, after) = (text[..at].chars().next_back(), at + folder.len());
            let begins_path = before.is_none_or(|it| it.is_whitespace() || "\"'`=(<>".contains(it));
            if begins_path
                && text[after..].starts_with(|it: char| it.is_alphanumeric() || "._".contains(it))
            {
                shown += &text[from..at];
                from = after;
            }
        }
        shown + &text[from..]
    }

    /// After a change of folder, a relative path would name another file.
    pub(super) fn relative_in_command(&self, command: &str) -> String {
        let mut words = command.split(|it: char| it.is_whitespace() || ";&|(\"'=".contains(it));
        let moves =
            words.any(|word| ["cd", "pushd", "-C", "--chdir", "--directory"].contains(&word));
        if moves { command.into() } else { self.relative(command) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_made_relative_only_where_it_then_means_the_same() {
        let paths = Paths::at("/w/");
        assert_eq!(paths.relative_in_command("cp /w/a '/w/.b' --to=/w/c"), "cp a '.b' --to=c");
        for kept in ["rm /x/w/a", "rm /w//etc", "rm /w/-rf", "rm -r /w/", "cd /etc;rm /w/a"] {
            assert_eq!(paths.relative_in_command(kept), kept);
        }
    }
}
