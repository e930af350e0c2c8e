//! Shell completion: scripts for `muster`, and the answers that kubectl asks of a plugin.

use clap::{Arg, Command};
use kube::config::Kubeconfig;

use super::kubectl;

/// Under this name, the program is run by kubectl with the words that follow `kubectl muster`.
pub const FOR_KUBECTL: &str = "kubectl_complete-muster";
/// The last line of an answer, which says whether the shell is to offer file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
pub struct Options {
    shell: clap_complete::Shell,
}

pub fn run(options: Options, mut command: Command) -> Result<(), kubectl::Error> {
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut command, "muster", &mut script);
    kubectl::print(script).map(drop)
}

/// The last word is the one to complete, and may be empty.
pub fn for_kubectl(mut root: Command, words: &[String]) -> String {
    root.build();
    let (partial, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let command = before.first().and_then(|name| root.find_subcommand(name)).unwrap_or(&root);
    let takes_value = |word: &str| {
        let is_it = |flag: &&Arg| {
            flag.get_long().is_some_and(|long| word == format!("--{long}"))
                || flag.get_short().is_some_and(|short| word == format!("-{short}"))
        };
        command.get_arguments().find(is_it).filter(|flag| flag.get_action().takes_values())
    };
    // kubectl's scripts put back what comes before an equals sign.
    let (flag, partial) = match partial.split_once('=') {
        Some((flag, value)) => (takes_value(flag), value),
        None => (before.last().and_then(|word| takes_value(word)), partial),
    };
    let described = |name: &str, about: Option<&clap::builder::StyledStr>| {
        about.map_or(name.to_owned(), |about| format!("{name}\t{about}"))
    };
    let offers: Vec<String> = match flag {
        Some(flag) if flag.get_value_names().is_some_and(|names| names[0] == "FILE" || names[0] == "DIR") => {
            return format!("{FILES}\n");
        }
        Some(flag) => values(flag),
        None if partial.starts_with('-') => {
            let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
            shown.filter_map(|flag| Some(described(&format!("--{}", flag.get_long()?), flag.get_help()))).collect()
        }
        None if before.is_empty() => {
            root.get_subcommands().map(|it| described(it.get_name(), it.get_about())).collect()
        }
        None => command.get_positionals().flat_map(values).collect(),
    };
    let lines = offers.iter().filter(|offer| offer.starts_with(partial)).map(String::as_str);
    lines.chain([NO_FILES]).map(|line| format!("{line}\n")).collect()
}

fn values(flag: &Arg) -> Vec<String> {
    let contexts = || Kubeconfig::read().map(|config| config.contexts).unwrap_or_default().into_iter();
    let mut values: Vec<String> = match flag.get_long() {
        Some("context") => contexts().map(|context| context.name).collect(),
        Some("namespace") => contexts().filter_map(|context| context.context?.namespace).collect(),
        _ => flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
    };
    values.sort();
    values.dedup();
    values.iter().map(|value| kubectl::inert(value).into_owned()).collect()
}
