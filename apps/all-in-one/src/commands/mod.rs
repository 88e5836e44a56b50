//! The command line.

mod acp;
mod check;
mod client;
mod completions;
mod erase;
mod flags;
mod init;
mod serve;
mod signals;
mod token;

use std::process::{ExitCode, Termination};

use clap::{CommandFactory, Parser};
use tokio::runtime;

const EXAMPLES: &str = "\
Examples:
  partywall serve --openai http://127.0.0.1:11434/v1 --model qwen3
  ALICE=$(partywall token new --subject alice)
  PARTYWALL_TOKEN=$ALICE partywall send Hello
  PARTYWALL_TOKEN=$ALICE partywall tasks list";

/// Serves any agent to many people, each seeing only their own.
#[derive(Parser)]
#[command(name = "partywall", version, after_help = EXAMPLES)]
pub(crate) enum Command {
    /// Serve every door on one port
    #[command(after_help = serve::EXAMPLES)]
    Serve(serve::Serve),
    /// Serve one agent to an editor, over ACP on stdio
    #[command(after_help = acp::EXAMPLES)]
    Acp(acp::Acp),
    /// Write a short, commented configuration
    #[command(after_help = init::EXAMPLES)]
    Init(init::Init),
    /// Validate the configuration and exit
    #[command(after_help = check::EXAMPLES)]
    Check(check::Check),
    /// Make, list and remove people's tokens
    #[command(subcommand, after_help = token::EXAMPLES)]
    Token(token::Token),
    /// Sign in to a server at its identity provider
    #[command(after_help = client::login::EXAMPLES)]
    Login(client::login::LogIn),
    /// Sign out of a server
    #[command(after_help = client::login::EXAMPLES)]
    Logout(client::login::LogOut),
    /// Show who a server takes you to be
    #[command(after_help = client::login::EXAMPLES)]
    Whoami(client::own::Show),
    /// List the agents that you may use
    #[command(after_help = client::own::AGENTS_EXAMPLES)]
    Agents(client::own::Show),
    /// Send a message to a running server, and print the reply as it comes
    Send(client::send::SendMessage),
    /// List, show and cancel tasks on a running server
    #[command(subcommand, after_help = client::tasks::EXAMPLES)]
    Tasks(client::tasks::Tasks),
    /// Approve or reject the call that a task waits to make
    Approve(client::approve::Approve),
    /// List, download, upload and remove the files in your work folder
    #[command(subcommand, after_help = client::files::EXAMPLES)]
    Files(client::files::Files),
    /// Let agents act as you at other services, or list your connections
    #[command(after_help = client::connect::EXAMPLES)]
    Connect(client::connect::Connect),
    /// Write out your conversations and your actors'
    #[command(after_help = client::own::EXPORT_EXAMPLES)]
    Export(client::own::Export),
    /// For operators: see and stop work, suspend people, and report usage
    #[command(subcommand, after_help = client::admin::EXAMPLES)]
    Admin(client::admin::Admin),
    /// Stop one person's work, and remove all that she and her agents have stored
    #[command(after_help = erase::EXAMPLES)]
    Erase(erase::Erase),
    /// Print a script that completes these commands in a shell
    #[command(after_help = completions::EXAMPLES)]
    Completions(completions::Completions),
    // The launcher of every child process.
    #[command(hide = true)]
    Confine,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Serve(serve) => block_on(serve.run()),
            Self::Acp(acp) => block_on(acp.run()),
            Self::Init(init) => init.run().map(Termination::report),
            Self::Check(check) => block_on(check.run()),
            Self::Token(token) => block_on(token.run()),
            Self::Login(login) => block_on(login.run()),
            Self::Logout(logout) => block_on(logout.run()),
            Self::Whoami(show) => block_on(show.whoami()),
            Self::Agents(show) => block_on(show.agents()),
            Self::Connect(connect) => block_on(connect.run()),
            Self::Files(files) => block_on(files.run()),
            Self::Export(export) => block_on(export.run()),
            Self::Admin(admin) => block_on(admin.run()),
            Self::Send(send) => block_on(send.run()),
            Self::Tasks(tasks) => block_on(tasks.run()),
            Self::Approve(approve) => block_on(approve.run()),
            Self::Erase(erase) => block_on(erase.run()),
            Self::Completions(script) => script.run(&Self::command()).map(Termination::report),
            // It must run before any runtime or thread is started.
            Self::Confine => Ok(partywall_child::launch()),
        }
    }
}

fn block_on(
    command: impl Future<Output = anyhow::Result<impl Termination>>,
) -> anyhow::Result<ExitCode> {
    // Even on one core, so that work on one caller's large value can be moved off the thread that serves.
    let runtime = runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    runtime.block_on(crate::login::finish_refreshing());
    // A read of stdin or a name lookup cannot be interrupted, and must not keep the process.
    runtime.shutdown_background();
    outcome.map(Termination::report)
}
