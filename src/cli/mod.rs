//! The command line: one file per command, and the terminal output that they share.

mod approve;
mod audit;
mod backstop;
mod check;
mod confirmation;
mod explain;
mod help;
mod installation;
mod outage;
mod output;
mod replace;
mod resize;
mod restore;
mod scan;
mod selection;
mod session;
mod status;
mod target;
mod trash;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::session::Globals;
use crate::cluster::Cluster;
use crate::server;

/// Whatever stops a command is shown as one line.
type Result<T = (), E = anyhow::Error> = std::result::Result<T, E>;

const ERROR: u8 = 2;

/// Keeps deleted Kubernetes disks in a trash, and refuses deletions that would take a disk from a running application
#[derive(Parser)]
#[command(
    name = "holdfast",
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  holdfast status -A                      What would happen to my data?
  holdfast scan -A                        What is at risk now?
  holdfast explain pvc/data-db-0 -n shop  Why was I refused?
  holdfast audit --claim data-db-0        Who deleted that?
  holdfast restore pvc/data-db-0 -n shop  Undo it."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    Status(status::Args),
    Scan(scan::Args),
    Explain(explain::Args),
    Approve(approve::Args),
    Replace(replace::Args),
    Resize(resize::Args),
    Trash(trash::Args),
    Restore(restore::Args),
    Audit(audit::Args),
    Check(check::Args),
    Backstop(backstop::Args),
    Serve(server::Options),
    /// Print a shell's completion script
    #[command(
        after_help = "Examples:\n  source <(holdfast completion bash)\n  holdfast completion zsh > \"${fpath[1]}/_holdfast\""
    )]
    Completion {
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process was started with, and returns its exit code.
pub fn run() -> ExitCode {
    let matches = help::tailor(Cli::command())
        .bin_name(if *output::IS_PLUGIN { "kubectl holdfast" } else { "holdfast" })
        .get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(dispatch(cli))).unwrap_or_else(fail)
}

/// Runs a command against this cluster. Returns whether it exits 0, and all that it prints.
pub async fn run_over(cluster: Cluster, arguments: impl IntoIterator<Item = &str>) -> (bool, String) {
    let run = async {
        let mut cli = Cli::try_parse_from(["holdfast"].into_iter().chain(arguments))?;
        cli.globals.cluster = Some(cluster);
        Box::pin(dispatch(cli)).await
    };
    output::captured(async { run.await.unwrap_or_else(fail) == ExitCode::SUCCESS }).await
}

fn fail(failure: anyhow::Error) -> ExitCode {
    output::note(&format!("error: {failure:#}"));
    ExitCode::from(ERROR)
}

async fn dispatch(Cli { command, globals }: Cli) -> Result<ExitCode> {
    match command {
        Command::Status(args) => status::run(args, &globals).await,
        Command::Scan(args) => return scan::run(args, &globals).await,
        Command::Explain(args) => explain::run(args, &globals).await,
        Command::Approve(args) => approve::run(args, &globals).await,
        Command::Replace(args) => replace::run(args, &globals).await,
        Command::Resize(args) => resize::run(args, &globals).await,
        Command::Trash(args) => trash::run(args, &globals).await,
        Command::Restore(args) => restore::run(args, &globals).await,
        Command::Audit(args) => audit::run(args, &globals).await,
        Command::Check(args) => check::run(args, &globals).await,
        Command::Backstop(args) => backstop::run(args, &globals).await,
        Command::Serve(args) => server::serve(args, &globals.credentials()).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "holdfast", &mut script);
            output::print(String::from_utf8_lossy(&script).trim_end());
            Ok(())
        }
    }?;
    Ok(ExitCode::SUCCESS)
}
