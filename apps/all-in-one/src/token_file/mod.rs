//! Reads and edits the tokens in a configuration file, and leaves every other byte as it is.
//!
//! Only `[auth]` is read: the rest may need variables that only the server has.

use std::{
    fs::{self, File},
    io::{self, Write},
    ops::Range,
    os::unix::fs::{MetadataExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use partywall_auth::TokenDigest;
use partywall_core::identity::{Name, Principal};
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::{
    Node,
    auth::{PolicyName, Secret, read_token},
    saved::Saved,
    sources::Sources,
};

pub(crate) struct TokenFile {
    pub(crate) path: PathBuf,
    pub(crate) tokens: Vec<Listed>,
    pub(crate) allowed_actors: Vec<Name>,
    /// Just inside the bracket of `tokens = [`, if the list is written that way.
    inline_list: Option<usize>,
    saved: Saved,
}

pub(crate) struct Listed {
    /// Names the token without giving it away.
    pub(crate) id: String,
    pub(crate) principal: Principal,
    span: Range<usize>,
}

/// A new version of the file, on disk beside it.
pub(crate) struct Staged {
    new: NamedTempFile,
    target: PathBuf,
}

impl TokenFile {
    /// A file that does not exist lists nobody.
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        let saved = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Saved::default()),
            bytes => bytes.map_err(Into::into).and_then(|bytes| Saved::decode(&bytes)),
        };
        Self::parse(path, saved.with_context(|| format!("cannot read {}", path.display()))?)
    }

    /// Keeps other editors waiting until it is dropped. The folder is locked, since the file is
    /// replaced.
    pub(crate) fn lock(path: &Path) -> anyhow::Result<File> {
        let folder = File::open(folder_of(&real(path)));
        let locked = folder.and_then(|folder| folder.lock().map(|()| folder));
        locked.with_context(|| format!("cannot write {}", path.display()))
    }

    fn parse(path: &Path, saved: Saved) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Section {
            policy: Option<PolicyName>,
            #[serde(default)]
            allowed_actors: Vec<Name>,
        }
        Sources::new(Some(path.to_owned()), saved.parsable(), Vec::new()).with_root(|root| {
            let (auth, list) = (root.at("auth"), root.at("auth").at("tokens"));
            let Section { policy, allowed_actors } = auth.read_part()?;
            if !matches!(policy, None | Some(PolicyName::Tokens)) {
                return Err(auth.at("policy").mistake("only \"tokens\" uses listed tokens").into());
            }
            list.in_file.map(|_| list.read::<Vec<serde::de::IgnoredAny>>()).transpose()?;
            let tokens = list.items().iter().map(Listed::read).collect::<Result<Vec<_>, _>>()?;
            let is_inline = tokens.iter().all(|it| saved.text[it.span.clone()].starts_with('{'));
            let inline_list = list.in_file.filter(|_| is_inline).map(|it| it.span().start + 1);
            Ok(Self { path: path.to_owned(), tokens, allowed_actors, inline_list, saved })
        })
    }

    pub(crate) fn add(&mut self, digest: TokenDigest, who: &Principal) -> anyhow::Result<()> {
        let is_default = |tenant: &&Name| *tenant == Principal::local().tenant();
        let tenant = Some(who.tenant()).filter(|tenant| !is_default(tenant));
        let names = [("subject", Some(who.subject())), ("actor", who.actor()), ("tenant", tenant)];
        let names = names.into_iter().filter_map(|(key, name)| Some((key, name?.to_string())));
        let fields = names.chain([("sha256", digest.to_string())]);
        let fields = fields.map(|(key, value)| format!("{key} = {}", toml::Value::from(value)));
        let fields = Vec::from_iter(fields);

        let (mut text, end) = (self.saved.text.clone(), self.saved.line_ending());
        if let Some(inside) = self.inline_list {
            let gap =
                if text[inside..].starts_with(end) { format!("{end}  ") } else { String::new() };
            text.insert_str(inside, &format!("{gap}{{ {} }},", fields.join(", ")));
        } else {
            let breaks = if text.ends_with(['\n', '\r']) { 1 } else { 2 };
            let gap = end.repeat(if text.is_empty() { 0 } else { breaks });
            text += &format!("{gap}[[auth.tokens]]{end}{}{end}", fields.join(end));
        }
        self.rewrite(text, self.tokens.len() + 1)
    }

    pub(crate) fn remove(&mut self, index: usize) -> anyhow::Result<()> {
        let Range { start, end } = self.tokens.get(index).context("no such token")?.span.clone();
        let (before, after) = (&self.saved.text[..start], &self.saved.text[end..]);
        let (indent, ending) = ([' ', '\t'], self.saved.line_ending());
        let before = before.trim_end_matches(indent);
        let text = if self.inline_list.is_some() {
            let after = after.trim_start().strip_prefix(',').unwrap_or(after);
            let was_alone = after.starts_with(ending);
            [before.strip_suffix(ending).filter(|_| was_alone).unwrap_or(before), after].concat()
        } else {
            // A comment on a line of its own stays, and the blank line above the entry goes.
            let lines = self.saved.text[start..end].split_inclusive(ending);
            let comments = String::from_iter(lines.filter(|it| it.trim_start().starts_with('#')));
            let before =
                before.strip_suffix(ending).filter(|it| it.ends_with(ending)).unwrap_or(before);
            let after = after.trim_start_matches(|c| c != '\r' && c != '\n');
            let after = after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default();
            [before, &comments, after].concat()
        };
        self.rewrite(text, self.tokens.len() - 1)
    }

    fn rewrite(&mut self, text: String, expected: usize) -> anyhow::Result<()> {
        let mut saved = self.saved.clone();
        saved.text = text;
        let edited = Self::parse(&self.path, saved).ok().filter(|it| it.tokens.len() == expected);
        *self = edited.with_context(|| {
            format!(
                "{} is unchanged: write `auth` as an [auth] table, and each token as an \
                 [[auth.tokens]] entry",
                self.path.display()
            )
        })?;
        Ok(())
    }

    /// It has the old file's owner and mode, or is private if there was none.
    pub(crate) fn stage(&self) -> anyhow::Result<Staged> {
        let target = real(&self.path);
        let write = || {
            let mut new = NamedTempFile::new_in(folder_of(&target))?;
            new.write_all(&self.saved.encode())?;
            if let Ok(old) = fs::metadata(&target) {
                ensure!(old.is_file(), "it is not a regular file");
                fchown(&new, Some(old.uid()), Some(old.gid())).context("cannot keep its owner")?;
                new.as_file().set_permissions(old.permissions())?;
            }
            new.as_file().sync_all()?;
            Ok(new)
        };
        let new = write().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(Staged { new, target })
    }
}

impl Staged {
    pub(crate) fn commit(self) -> anyhow::Result<()> {
        let Self { new, target } = self;
        let replaced = new.persist(&target).map_err(|failed| failed.error);
        let durable = replaced.and_then(|_| File::open(folder_of(&target))?.sync_all());
        durable.with_context(|| format!("cannot write {}", target.display()))
    }
}

impl Listed {
    fn read(node: &Node) -> anyhow::Result<Self> {
        let (secret, principal) = read_token(node)?;
        let id = match secret {
            Secret::Digest(digest) => Self::id_of(digest),
            Secret::Variable(name) => format!("env:{name}"),
        };
        // The span of an entry that has a header is that header alone.
        let own = node.in_file.map(toml::Spanned::span).unwrap_or_default();
        let ends = node.keys().filter_map(|key| Some(node.at(key).in_file?.span().end));
        Ok(Self { id, principal, span: own.start..ends.fold(own.end, usize::max) })
    }

    pub(crate) fn id_of(digest: TokenDigest) -> String {
        format!("{:.12}", digest.to_string())
    }
}

/// A link is followed, and so stays a link.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
