//! However a child ends, nothing that it started is left.

use partywall_child::{Error, Sandbox};

use super::{Shell, Site, is_running};
use crate::support::{eventually, people::principal, soon};

/// Makes the shell deaf to `SIGTERM`, with a helper in its group and one that has left it.
async fn with_helpers(shell: &mut Shell) -> [String; 2] {
    let marks = [(); 2].map(|()| format!("60.{}", rand::random::<u64>()));
    shell.send(&format!("trap '' TERM; sleep {} & setsid sleep {} &", marks[0], marks[1])).await;
    eventually(async || marks.iter().all(|mark| is_running(mark))).await;
    marks
}

const SANDBOXES: [Sandbox; 3] = [Sandbox::Namespaces, Sandbox::Landlock, Sandbox::None];

#[tokio::test]
async fn a_child_leads_its_group_and_may_end_by_itself_when_its_input_closes() {
    let site = Site::new();
    let mut shell = Shell::of(&site.program(|_| {}), "alice").await;
    assert_eq!(shell.ask("cut -d' ' -f5 /proc/$$/stat").await, shell.ask("echo $$").await);
    assert!(shell.can("true").await && shell.process.is_alive());
    shell.process.stop().await;
    assert_eq!(shell.process.ended().await.to_string(), "the child ended (exit status: 0)");
}

#[tokio::test]
async fn shutting_down_ends_a_child_that_will_not_listen() {
    for sandbox in SANDBOXES {
        let site = Site::new();
        let program = site.program(|settings| settings.sandbox = sandbox);
        let mut shell = Shell::of(&program, "alice").await;
        let marks = with_helpers(&mut shell).await;
        shell.ask("echo busy; sleep 60").await;
        soon(program.shut_down()).await;
        assert!(!marks.iter().any(|mark| is_running(mark)), "{sandbox:?}");
        assert!(matches!(program.start_shared().await, Err(Error::Closed)));
    }
}

#[tokio::test]
async fn a_crash_ends_its_helpers_and_its_output_and_hides_lent_keys() {
    let site = Site::new();
    let program =
        site.program(|settings| _ = settings.env.insert("KEY".into(), "sk-5150-5150".into()));
    let mut shell = Shell::of(&program, "alice").await;
    let marks = with_helpers(&mut shell).await;
    shell.send("head -c 1000000 /dev/zero >&2; echo >&2; echo bad key $KEY >&2; exit 3").await;
    assert_eq!(soon(shell.lines.next_line()).await.unwrap(), None);
    assert!(!marks.iter().any(|mark| is_running(mark)));
    let exit = shell.process.ended().await.to_string();
    assert_eq!(exit, r#"the child ended (exit status: 3), saying "bad key (hidden)""#);
    assert!(!shell.process.is_alive());
}

/// Dropping the runtime does what the server's death would: it closes the pipes, and no more.
#[test]
fn a_child_does_not_outlive_the_server() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let site = Site::new();
    for sandbox in SANDBOXES {
        let (_shell, marks) = runtime().block_on(async {
            let mut shell =
                Shell::of(&site.program(|settings| settings.sandbox = sandbox), "alice").await;
            let marks = with_helpers(&mut shell).await;
            shell.ask("echo busy; sleep 60").await;
            (shell, marks)
        });
        runtime().block_on(eventually(async || !marks.iter().any(|mark| is_running(mark))));
    }
}

#[tokio::test]
async fn a_missing_command_fails_when_it_is_needed() {
    let site = Site::new();
    let program = site.program(|settings| settings.command = vec!["partywall-absent".into()]);
    let error = program.start(&principal("alice"), None).await.err().unwrap();
    assert!(error.to_string().starts_with(r#""partywall-absent" is not an executable"#));
}
