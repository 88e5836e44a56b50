//! A configuration as people really save it, used from another folder.

use std::{fs, os::unix::fs::symlink};

use super::{CODER, run};
use crate::support::program::Home;

#[tokio::test]
async fn its_paths_start_from_its_own_folder_or_from_home() {
    let home = Home::new();
    fs::create_dir(home.path("my agents")).unwrap();
    symlink(CODER, home.path("my agents/near")).unwrap();
    symlink(CODER, home.path("at home")).unwrap();
    let text = "\u{feff}store.url = 'sqlite://my data/p.db'
        agents.near = { kind = 'acp', command = ['./near'], work_root = 'my work' }
        agents.far = { kind = 'acp', command = ['~/at home'], work_root = '~/far work' }";
    fs::write(home.path("my agents/p.toml"), text.replace('\n', "\r\n")).unwrap();

    let _server = home.serve(&["--config", "~/my agents/p.toml"]).await;
    for agent in ["near", "far"] {
        run(&home, &["send", "--agent", agent, "hi"]).await.ok();
    }
    for made in ["my agents/my data/p.db", "my agents/my work", "far work"] {
        assert!(home.path(made).exists(), "{made}");
    }
}

#[tokio::test]
async fn an_error_gets_its_file_its_line_and_its_cause() {
    for (line, cause) in [
        ("drain_s\u{a0}= 1", "8: invalid unquoted key"),
        ("drian_s = 1", " server.drian_s: unknown setting; the nearest is `drain_s`"),
    ] {
        let home = Home::configured(&format!("\u{feff}# Mine\r\n[server]\r\n{line}\r\n"));
        run(&home, &["check"]).await.ends(1, &format!("partywall.toml:3:{cause}"));
    }
}
