//! Inside the core, each layer uses only itself and those below it.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use syn::{
    ExprAwait, ItemUse, UseTree,
    visit::{self, Visit},
};

/// From the bottom up: a layer's name, whether it may wait, and its modules. The longest path that
/// fits places a module. `identity` only gathers names for other crates.
const LAYERS: [(&str, bool, &str); 6] = [
    (
        "helpers",
        true,
        "BoxError Incident Signal Weigh address ambient incident json lock metrics offload offload_each_step \
         scrub signal weight",
    ),
    (
        "values",
        false,
        "artifacts audience audit connection content conversation hub output principal task usage",
    ),
    ("access", true, "access quota"),
    ("rules", false, "hub::rules rules"),
    ("ports", true, "agent auth_settings hub::store store"),
    ("services", true, "hub::service identity sessions"),
];

pub(crate) fn check() -> anyhow::Result<()> {
    let mut found = Vec::new();
    for file in glob::glob("core/src/**/*.rs")? {
        let file = file?;
        let module = module_of(&file)?;
        // These two gather the names of all below them.
        if module != "lib" && module != "hub" {
            found.extend(breaches(&module, &fs::read_to_string(file)?)?);
        }
    }
    ensure!(found.is_empty(), "{}\nSee ARCHITECTURE.md.", found.join("\n"));
    Ok(())
}

fn module_of(file: &Path) -> anyhow::Result<String> {
    let path = file.strip_prefix("core/src")?.with_extension("");
    Ok(path.to_string_lossy().trim_end_matches("/mod").replace('/', "::"))
}

fn breaches(module: &str, source: &str) -> anyhow::Result<Vec<String>> {
    let mut uses = Uses::default();
    uses.visit_file(&syn::parse_file(source)?);
    let own = layer_of(module)?;
    let (name, may_wait, _) = LAYERS[own];
    let mut found = Vec::from_iter(
        (uses.waits && !may_wait)
            .then(|| format!("{module} is among the {name}, and must not wait")),
    );
    for path in uses.paths.iter().filter_map(|path| from_root(module, path)) {
        if layer_of(&path)? > own {
            found.push(format!("{module} is among the {name}, and must not use {path}"));
        }
    }
    Ok(found)
}

fn layer_of(path: &str) -> anyhow::Result<usize> {
    let modules = (0..)
        .zip(LAYERS)
        .flat_map(|(layer, (.., modules))| modules.split(' ').map(move |it| (it, layer)));
    let fitting =
        modules.filter(|(module, _)| format!("{path}::").starts_with(&format!("{module}::")));
    Ok(fitting
        .max_by_key(|(module, _)| module.len())
        .with_context(|| format!("{path} is in no layer"))?
        .1)
}

/// A path of the core's own, as its root would spell it.
fn from_root(module: &str, path: &str) -> Option<String> {
    match path.split_once("::")? {
        ("crate", rest) => Some(rest.into()),
        ("super", rest) => match module.rsplit_once("::") {
            Some((parent, _)) => from_root(parent, rest).or(Some(format!("{parent}::{rest}"))),
            None => Some(rest.into()),
        },
        _ => None,
    }
}

#[derive(Default)]
struct Uses {
    paths: Vec<String>,
    waits: bool,
}

impl Uses {
    fn add(&mut self, prefix: &str, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => self.add(&format!("{prefix}{}::", path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add(prefix, tree)),
            UseTree::Name(name) => self.paths.push(format!("{prefix}{}", name.ident)),
            UseTree::Rename(name) => self.paths.push(format!("{prefix}{}", name.ident)),
            UseTree::Glob(_) => self.paths.push(prefix.trim_end_matches(':').into()),
        }
    }
}

impl Visit<'_> for Uses {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add("", &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths
            .push(Vec::from_iter(path.segments.iter().map(|it| it.ident.to_string())).join("::"));
        visit::visit_path(self, path);
    }

    fn visit_expr_await(&mut self, expression: &ExprAwait) {
        self.waits = true;
        visit::visit_expr_await(self, expression);
    }

    /// The only modules within a file are its tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_no_higher_may_be_used() {
        for (module, source, count) in [
            ("store::write", "use crate::{access::Permit, task::{Task, log::Event}};", 0),
            ("store::write", "use crate::{task::Task, sessions::{Caller, Error}};", 2),
            ("task", "fn f(_: Vec<crate::store::Write>) {}", 1),
            ("task", "use super::store::Write;", 1),
            ("hub::rules::step", "use super::{member::Member, super::store::Realm};", 1),
            ("rules::ending", "async fn f() { g().await }", 1),
            ("sessions::run", "use crate::rules::*; async fn f() { g().await }", 0),
        ] {
            assert_eq!(breaches(module, source).unwrap().len(), count, "{source}");
        }
        assert!(breaches("budget", "").is_err());
    }
}
