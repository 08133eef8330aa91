//! Fits each command's `--help` to that command, and to the name that the program was started under.

use clap::{Arg, Command};

use super::output::as_invoked;

/// The flags that a command inherits and has no use for. It accepts them, as scripts pass the same to every command.
const UNUSED_FLAGS: [(&str, &[&str]); 9] = [
    ("approve", &["holdfast_namespace"]),
    ("backstop", &["namespace"]),
    ("check", &["holdfast_namespace"]),
    ("completion", &["namespace", "kubeconfig", "context", "request_timeout", "holdfast_namespace"]),
    ("dismiss", &["ahead", "secrets"]),
    ("extend", &["ahead", "secrets"]),
    ("resize", &["holdfast_namespace"]),
    ("serve", &["namespace", "request_timeout", "holdfast_namespace"]),
    ("set-aside", &["ahead", "secrets"]),
];

pub fn tailor(command: Command) -> Command {
    tailor_below(command, &[])
}

fn tailor_below(command: Command, inherited: &[Arg]) -> Command {
    let is_unused = |flag: &&Arg| {
        UNUSED_FLAGS.iter().any(|(name, ids)| *name == command.get_name() && ids.contains(&flag.get_id().as_str()))
    };
    // A command's own flag takes the place of an inherited one with the same id.
    let hidden: Vec<Arg> = inherited.iter().filter(is_unused).map(|flag| flag.clone().hide(true)).collect();
    let own = command.get_arguments().filter(|flag| flag.is_global_set());
    let handed_down: Vec<Arg> = inherited.iter().chain(own).cloned().collect();
    let examples = command.get_after_help().map(|help| as_invoked(&help.to_string()).into_owned());
    command
        .args(hidden)
        .after_help(examples.unwrap_or_default())
        .args_override_self(true)
        .mut_subcommands(|below| tailor_below(below, &handed_down))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Cli;

    fn help_of(words: &str) -> String {
        let arguments = ["holdfast"].into_iter().chain(words.split(' ')).chain(["--help"]);
        tailor(Cli::command()).try_get_matches_from(arguments).unwrap_err().to_string()
    }

    #[test]
    fn every_command_has_examples() {
        tailor(Cli::command()).debug_assert();
        for command in Cli::command().get_subcommands() {
            let name = command.get_name();
            assert!(help_of(name).split("Examples:").nth(1).unwrap().contains(&format!("holdfast {name}")), "{name}");
        }
    }

    #[test]
    fn help_shows_an_inherited_flag_only_where_it_does_something() {
        for (flag, shown, hidden) in [
            ("--secrets", "trash purge", "trash dismiss"),
            ("--ahead", "trash purge", "trash set-aside"),
            ("--namespace", "trash extend", "backstop lift"),
            ("--kubeconfig", "serve", "completion"),
            ("--holdfast-namespace", "backstop expire", "resize"),
        ] {
            assert!(help_of(shown).contains(flag) && !help_of(hidden).contains(flag), "{flag}");
        }
    }

    #[test]
    fn a_hidden_flag_is_still_accepted_on_either_side_of_the_command() {
        for line in ["holdfast -n shop backstop lift", "holdfast backstop lift -n shop"] {
            let matches = tailor(Cli::command()).try_get_matches_from(line.split(' ')).unwrap();
            assert_eq!(matches.get_one::<String>("namespace").unwrap(), "shop");
        }
    }
}
