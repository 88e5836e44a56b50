//! What a child is given, and what it can reach.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process,
};

use partywall_child::{Host, Program, Sandbox, Settings};
use partywall_core::identity::Principal;

use super::{Shell, Site, settings};
use crate::support::people::principal;

#[tokio::test]
async fn each_owner_key_has_private_folders_that_outlast_its_child() {
    let site = Site::new();
    let program = site.program(|_| {});
    let mut folders = Vec::new();
    for who in ["alice", "concierge for alice", "alice@globex", "../../bob", "alice"] {
        let mut shell = Shell::of(&program, who).await;
        let folder = shell.process.folder().to_owned();
        assert_eq!(shell.ask("pwd").await, folder.to_str().unwrap());
        assert_eq!(shell.ask("stat -c %a . $HOME $TMPDIR | xargs").await, "700 700 700");
        assert!(folder.starts_with(site.path("work").canonicalize().unwrap()));
        assert_eq!(shell.can("cat note").await, folders.contains(&folder), "{who}");
        assert!(shell.can("touch note $HOME/a $TMPDIR/b && mv $TMPDIR/b .").await);
        folders.push(folder);
    }
    assert_eq!(folders.iter().filter(|folder| **folder == folders[0]).count(), 2);
}

#[tokio::test]
async fn the_environment_holds_only_what_was_given() {
    let site = Site::new();
    let program = site.program(|settings| {
        settings.pass_env = vec!["CARGO_PKG_NAME".into(), "CARGO_PKG_VERSION".into()];
        settings.env.insert("CARGO_PKG_VERSION".into(), "set".into());
    });
    let mut shell = Shell::of(&program, "alice").await;
    let names = shell.ask(r"tr '\0' '\n' </proc/$$/environ | cut -d= -f1 | xargs").await;
    // The server's own choice of certificates is passed on.
    let trust = [
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "NODE_EXTRA_CA_CERTS",
        "PIP_CERT",
        "REQUESTS_CA_BUNDLE",
        "SSL_CERT_FILE",
    ];
    let is_trust = |name: &&str| env::var_os("SSL_CERT_FILE").is_some() && trust.contains(name);
    let names = Vec::from_iter(names.split(' ').filter(|name| !is_trust(name))).join(" ");
    assert_eq!(names, "CARGO_PKG_NAME CARGO_PKG_VERSION HOME LANG PATH TMPDIR");
    assert_eq!(shell.ask("echo $CARGO_PKG_NAME $CARGO_PKG_VERSION").await, "partywall-tests set");
}

#[tokio::test]
async fn only_a_confined_child_is_kept_from_what_is_not_its_owners() {
    let site = Site::new();
    let hers = Shell::of(&site.program(|_| {}), "alice").await.process.folder().join("note");
    fs::write(&hers, "hers").unwrap();
    let (hers, here, server) = (hers.display(), site.folder.path().display(), process::id());
    let attempts = [
        format!("cat {hers}"),
        format!("echo his >>{hers}"),
        format!("ln -sf {hers} link && cat link"),
        format!("ls {}", Path::new(&hers.to_string()).ancestors().nth(3).unwrap().display()),
        format!("cat {here}/partywall.toml"),
        format!("cat /proc/{server}/environ"),
        format!("cat /proc/{server}/cmdline"),
    ];
    for sandbox in [Sandbox::Namespaces, Sandbox::Landlock, Sandbox::None] {
        let mut shell =
            Shell::of(&site.program(|settings| settings.sandbox = sandbox), "bob").await;
        for attempt in &attempts {
            assert_eq!(
                shell.can(attempt).await,
                sandbox == Sandbox::None,
                "{sandbox:?}: {attempt}"
            );
        }
        shell.can(&format!("touch {here}/outside")).await;
        assert_eq!(site.path("outside").exists(), sandbox == Sandbox::None);
        assert!(shell.can("cat /etc/passwd /proc/meminfo && head -c1 /dev/urandom").await);
    }
}

#[tokio::test]
async fn lending_proc_lends_no_environment_and_no_capability() {
    let site = Site::new();
    for sandbox in [Sandbox::Namespaces, Sandbox::Landlock] {
        let program = site.program(|settings| {
            (settings.readable, settings.sandbox) = (vec!["/proc".into()], sandbox)
        });
        let mut shell = Shell::of(&program, "bob").await;
        assert!(!shell.can(&format!("cat /proc/{}/environ", process::id())).await);
        assert!(!shell.can("cat /proc/$PPID/environ").await);
        let held = shell.ask("grep -E '^Cap(Prm|Eff)' /proc/self/status | cut -f2 | xargs").await;
        assert_eq!(held, "0000000000000000 0000000000000000");
    }
}

#[tokio::test]
async fn an_installation_is_read_around_what_it_must_not_show() {
    let mut site = Site::new();
    let script = site.file("prefix/bin/agent", "#!/usr/bin/env sh\nexec sh\n");
    fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    let store = site.file("prefix/lib/data/store.db", "secret");
    symlink(&store, site.path("prefix/lib/link")).unwrap();
    site.host = site.host.protect(&store);
    let files = [
        (site.file("prefix/lib/data/code", ""), true),
        (site.file("manuals/guide", ""), true),
        (site.file("prefix/credentials", ""), false),
        (site.path("prefix/lib/link"), false),
        (store, false),
    ];
    for sandbox in [Sandbox::Namespaces, Sandbox::Landlock] {
        let program = site.program(|settings| {
            settings.sandbox = sandbox;
            settings.command = vec!["prefix/bin/agent".into()];
            settings.readable = vec!["manuals".into()];
        });
        let mut shell = Shell::of(&program, "bob").await;
        for (file, is_readable) in &files {
            assert_eq!(
                shell.can(&format!("cat {}", file.display())).await,
                *is_readable,
                "{file:?}"
            );
        }
        for (file, _) in &files {
            let before = fs::read(file).unwrap();
            shell.can(&format!("echo >>{}", file.display())).await;
            assert_eq!(fs::read(file).unwrap(), before, "{file:?}");
        }
    }
}

#[tokio::test]
async fn only_the_local_user_of_her_own_process_chooses_a_folder() {
    let mut site = Site::new();
    let project = site.file("project/readme", "").parent().unwrap().to_owned();
    let served = site.program(|_| {});
    site.host = site.host.for_local_user();
    let local = site.program(|_| {});
    for (program, owner, is_free) in [
        (&local, Principal::local(), true),
        (&local, principal("bob"), false),
        (&served, Principal::local(), false),
    ] {
        let mut shell = Shell::from(program.start(&owner, Some(&project)).await.unwrap());
        assert_eq!(shell.can("test -e readme").await, is_free);
        assert_eq!(shell.can(&format!("cat {}/readme", project.display())).await, is_free);
    }
}

#[tokio::test]
async fn an_empty_folder_holds_nothing_of_anybodys_and_goes_with_its_child() {
    let site = Site::new();
    let program = site.program(|_| {});
    assert!(Shell::from(program.start_shared().await.unwrap()).can("touch note ~/note").await);
    for _ in 0..2 {
        let mut shell = Shell::from(program.start_empty().await.unwrap());
        assert_eq!(shell.ask("find . ~ -mindepth 1 | wc -l; touch note").await, "0");
        shell.process.stop().await;
        assert!(!shell.process.folder().exists());
    }
}

#[test]
fn settings_that_would_open_a_secret_are_refused() {
    let site = Site::new();
    site.file("work/someone/note", "");
    site.file("manuals/guide", "");
    symlink(site.path("partywall.toml"), site.path("alias")).unwrap();
    let refusal = |settings: Settings| {
        Program::new(&site.host, "shell", settings).err().map(|error| error.to_string())
    };
    let reading = |path: &str| settings(|settings| settings.readable = vec![path.into()]);
    for path in [".", "alias", "work", "work/someone", "manuals/.."] {
        assert!(refusal(reading(path)).unwrap().ends_with("which no child may read"), "{path}");
    }
    assert!(refusal(reading("absent")).unwrap().starts_with(r#"readable = "absent": No such"#));
    assert_eq!(refusal(reading("manuals")), None);
    let inside = settings(|settings| settings.work_root = Some("manuals/work".into()));
    assert!(refusal(inside).unwrap().starts_with("work_root = "));
    assert!(refusal(Settings::default()).unwrap().starts_with("command = []"));

    for (path, is_free) in [("manuals", true), ("partywall.toml", false), ("work", false)] {
        let reloaded = Host::new("launcher", ["confine"]).following(&site.host);
        let program = Program::new(&reloaded, "shell", reading(site.path(path).to_str().unwrap()));
        assert_eq!(program.is_ok(), is_free, "{path}");
    }
}

#[tokio::test]
async fn erasing_a_person_takes_her_actors_folders_and_nobody_elses() {
    let site = Site::new();
    let program = site.program(|_| {});
    let mut shells = Vec::new();
    for who in ["alice", "concierge for alice", "alice@globex", "alice for bob"] {
        let mut shell = Shell::of(&program, who).await;
        let link = format!("ln -s {} locked/link", site.folder.path().display());
        assert!(shell.can(&format!("mkdir locked && {link} && chmod 500 locked")).await);
        shells.push(shell);
    }
    site.host.erase(&principal("alice")).await.unwrap();
    site.host.erase(&principal("nobody here")).await.unwrap();
    let kept: Vec<_> = shells.iter().map(|shell| shell.process.is_alive()).collect();
    assert_eq!(kept, [false, false, true, true]);
    assert!(site.path("partywall.toml").exists());
}
