//! `partywall files`.

use std::{fs, os::unix::fs::symlink};

use super::{CODER, run};
use crate::support::program::Home;

#[tokio::test]
async fn a_file_goes_up_and_comes_down_where_she_says_and_one_too_large_is_told_why() {
    let home = Home::configured(&format!(
        "agents.coder = {{ kind = 'acp', command = ['{CODER}'], disk_mb = 2 }}"
    ));
    let _server = home.serve(&[]).await;
    for (name, text) in
        [("a.csv", "a,b".into()), ("real", "old".into()), ("large", "x".repeat(12 << 20))]
    {
        fs::write(home.path(name), text).unwrap();
    }
    run(&home, &["files", "put", "a.csv"]).await.ok();
    run(&home, &["files", "put", "large"]).await.ends(1, "disk_mb");
    run(&home, &["files", "get", "a.csv"]).await.ends(1, "exists");

    symlink("real", home.path("link")).unwrap();
    fs::create_dir(home.path("out")).unwrap();
    for (output, written) in [("link", "real"), ("out", "out/a.csv")] {
        run(&home, &["files", "get", "a.csv", "--output", output]).await.ok();
        assert_eq!(fs::read_to_string(home.path(written)).unwrap(), "a,b");
    }
}
