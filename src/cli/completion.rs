//! Shell completion: scripts for `muster`, and the answers that kubectl asks of a plugin.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;

use clap::{Arg, Command, FromArgMatches};
use kube::api::ListParams;
use kube::core::Request;

use super::kubectl::{self, Connection, Session};
use super::output;
use super::process::{self, Result};
use crate::api::builtin::Namespace;
use crate::api::{Body, Kind, Meta, Workload};
use crate::cluster::decoded::{Envelope, List};
use crate::cluster::kubeconfig::Overrides;

/// Under this name, the program is run by kubectl with the words that follow `kubectl muster`.
pub const FOR_KUBECTL: &str = "kubectl_complete-muster";
/// The last line of an answer, which says whether the shell is to offer file names.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";
/// Someone is waiting at the keyboard.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    shell: clap_complete::Shell,
}

pub fn run(options: Options, mut command: Command) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut command, "muster", &mut script);
    output::print(script).map(drop)
}

/// The last word is the one to complete, and may be empty.
pub fn for_kubectl(mut root: Command, words: &[String]) -> String {
    root.build();
    let (partial, before) = words.split_last().map_or(("", words), |(last, before)| (last, before));
    let typed = ["muster"].into_iter().chain(before.iter().map(String::as_str));
    let typed = kubectl::command_first(typed.map(OsString::from).collect());
    let before = &Vec::from_iter(typed[1..].iter().map(|word| word.to_string_lossy().into_owned()))[..];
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
        Some(flag) if flag.get_long() == Some("namespace") => {
            let given = before.strip_suffix(&["-n".into()]).or(before.strip_suffix(&["--namespace".into()]));
            let names = listed(&root, given.unwrap_or(before), Namespace::KIND).into_iter().flatten();
            // A tenant may not list them, but its contexts name some.
            tidy(names.map(|meta| meta.name.to_string()).chain(values(flag)))
        }
        Some(flag) => tidy(values(flag)),
        None if partial.starts_with('-') => {
            let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
            shown.filter_map(|flag| Some(described(&format!("--{}", flag.get_long()?), flag.get_help()))).collect()
        }
        None if command.has_subcommands() => {
            root.get_subcommands().map(|it| described(it.get_name(), it.get_about())).collect()
        }
        None if ["explain", "hold", "resume", "requeue", "priority"].contains(&command.get_name()) => {
            tidy(listed(&root, before, Workload::KIND).iter().flatten().map(Workload::work_name))
        }
        None => tidy(command.get_positionals().flat_map(values)),
    };
    let lines = offers.iter().filter(|offer| offer.starts_with(partial)).map(String::as_str);
    lines.chain([NO_FILES]).map(|line| format!("{line}\n")).collect()
}

fn values(flag: &Arg) -> Vec<String> {
    let kubeconfig = || Overrides::default().read().unwrap_or_default();
    let contexts = || kubeconfig().contexts.into_iter();
    match flag.get_long() {
        Some("context") => contexts().map(|context| context.name).collect(),
        Some("cluster" | "kubeconfig-cluster") => kubeconfig().clusters.into_iter().map(|it| it.name).collect(),
        Some("user") => kubeconfig().auth_infos.into_iter().map(|it| it.name).collect(),
        Some("namespace") => contexts().filter_map(|context| context.context?.namespace).collect(),
        _ => flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect(),
    }
}

fn tidy(values: impl IntoIterator<Item = String>) -> Vec<String> {
    BTreeSet::from_iter(values).iter().map(|value| output::inert(value).into_owned()).collect()
}

/// The objects of a kind in the cluster and namespace that the words so far choose. A failure only means no offers.
fn listed(root: &Command, words: &[String], kind: &Kind) -> Option<Vec<Meta>> {
    let matches = root.clone().no_binary_name(true).try_get_matches_from(words).ok()?;
    let (name, flags) = matches.subcommand()?;
    root.find_subcommand(name)?.get_arguments().find(|flag| flag.get_id() == "all_namespaces")?;
    let list = async {
        let Session { client, namespace, .. } = Connection::from_arg_matches(flags)?.connect().await?;
        let path = kind.path(if kind == Namespace::KIND { "" } else { &namespace });
        let list: List<Envelope> = client.request(Request::new(path).list_metadata(&ListParams::default())?).await?;
        Result::Ok(list.items.into_iter().map(|it| it.metadata).collect())
    };
    process::block_on(async { tokio::time::timeout(TIMEOUT, list).await? }).ok()
}
