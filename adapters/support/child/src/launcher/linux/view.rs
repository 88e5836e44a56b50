//! Which files a child in namespaces sees.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};

use partywall_egress::RESOLVER;

use crate::launcher::{CERTIFICATES, Command, Namespaces};

/// Never 0, under which programs assume that they may do anything.
pub(super) const USER_ID: u32 = 1000;
pub(super) const HOST_NAME: &str = "partywall";

/// The system's programs and libraries.
pub(super) const PROGRAMS: [&str; 8] =
    ["/bin", "/lib", "/lib32", "/lib64", "/nix/store", "/run/current-system", "/sbin", "/usr"];
const FACTS: [&str; 2] = ["/sys/devices/system/cpu", "/sys/kernel/mm/transparent_hugepage"];
/// An operator keeps settings and tokens here as she does in `/etc`.
const LOCAL_SETTINGS: [&str; 2] = ["/usr/etc/npmrc", "/usr/local/etc"];
/// What programs need of `/etc` in order to run.
const IN_ETC: &str = "alternatives ca-certificates crypto-policies debian_version fonts ld.so.cache \
    ld.so.conf ld.so.conf.d localtime maven/logging maven/m2.conf mime.types os-release perl \
    pki/ca-trust pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf protocols services shells \
    ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone";
/// The same, for names that end in a version.
const IN_ETC_BY_START: [&str; 3] = ["java", "ld-musl-", "python3"];
/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Everything but `/proc`, `/dev` and `/tmp`, each at the path that it has outside.
#[derive(Debug, Default)]
pub(super) struct View {
    /// Real paths, of which none holds another.
    pub(super) read: BTreeSet<PathBuf>,
    pub(super) write: Vec<PathBuf>,
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    /// Files that are made for the child, with their text.
    pub(super) made: BTreeMap<PathBuf, String>,
}

pub(super) fn of(plan: &Namespaces, command: &Command) -> View {
    let mut view =
        View { write: plan.access.write.clone(), made: made_for(plan, command), ..View::default() };
    // The child has a `/proc` of its own, whatever `readable` says.
    let mut hidden = Vec::from_iter(view.made.keys().cloned().chain(["/proc".into()]));
    hidden.extend_from_slice(&plan.access.protected);
    plan.access.read.iter().for_each(|path| view.show(path, &hidden));
    hidden.extend(LOCAL_SETTINGS.map(PathBuf::from));
    system().for_each(|path| view.show(&path, &hidden));

    let shown = view.read.clone();
    let is_inside = |path: &Path| path.ancestors().skip(1).any(|folder| shown.contains(folder));
    view.read.retain(|path| !is_inside(path));
    view.links.retain(|path, _| !is_inside(path) && !view.made.contains_key(path));
    view
}

impl View {
    /// Adds what `path` leads to, and the links on the way there.
    fn show(&mut self, path: &Path, hidden: &[PathBuf]) {
        let mut links = Vec::new();
        let Some(real) = follow(path, &mut links) else { return };
        let parts = around(real, hidden);
        if !parts.is_empty() {
            self.links.extend(links);
        }
        for part in parts {
            match part.read_link() {
                Ok(target) => _ = self.links.insert(part, target),
                Err(_) => _ = self.read.insert(part),
            }
        }
    }
}

/// The real path, if there is one. Each link that was followed is added to `links`.
fn follow(path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut real, part| {
        match part {
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
        if !real.symlink_metadata().ok()?.is_symlink() {
            return Some(real);
        }
        let target = real.read_link().ok().filter(|_| links.len() < MAX_LINKS)?;
        let onward = real.parent()?.join(&target);
        links.push((real, target));
        follow(&onward, links)
    })
}

/// The paths that cover all of a real `path` but what is hidden. To cover a hidden file up instead
/// would tell that it is there.
pub(super) fn around(path: PathBuf, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|secret| path.starts_with(secret)) {
        return Vec::new();
    }
    if path.is_symlink() || !hidden.iter().any(|secret| secret.starts_with(&path)) {
        return vec![path];
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.flat_map(|entry| around(entry.path(), hidden)).collect()
}

fn system() -> impl Iterator<Item = PathBuf> {
    let versioned = fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
        IN_ETC_BY_START.iter().any(|start| entry.file_name().to_string_lossy().starts_with(start))
    });
    let in_etc = IN_ETC.split_whitespace().map(|name| Path::new("/etc").join(name));
    let fixed = PROGRAMS.into_iter().chain(FACTS).map(PathBuf::from);
    fixed.chain(in_etc).chain(versioned.map(|entry| entry.path()))
}

fn made_for(plan: &Namespaces, command: &Command) -> BTreeMap<PathBuf, String> {
    let home = command.env.get("HOME").map_or("/", String::as_str);
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let users = format!(
        "agent:x:{USER_ID}:{USER_ID}::{home}:{shell}\nnobody:x:65534:65534::/:/bin/false\n"
    );
    let files = [
        ("/etc/passwd", users),
        ("/etc/group", format!("agent:x:{USER_ID}:\nnogroup:x:65534:\n")),
        ("/etc/hostname", format!("{HOST_NAME}\n")),
        ("/etc/hosts", format!("127.0.0.1 localhost {HOST_NAME}\n::1 ip6-localhost\n")),
        ("/etc/resolv.conf", format!("nameserver {}\n", RESOLVER.ip())),
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".into()),
    ];
    let certificates = plan.certificates.clone().map(|bundle| (CERTIFICATES, bundle));
    files.into_iter().chain(certificates).map(|(path, text)| (path.into(), text)).collect()
}
