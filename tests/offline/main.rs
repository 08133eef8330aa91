//! What needs no cluster.

mod audit;
mod chart;
mod errors;
mod repository;
mod values;

use std::process::Command;

use holdfast_support::process::{Sandbox, holdfast_binary};

/// With no kubeconfig anywhere.
fn holdfast(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = sandbox.command(holdfast_binary());
    command.args(arguments.split_whitespace());
    command
}
