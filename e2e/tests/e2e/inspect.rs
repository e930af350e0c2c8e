//! `muster explain`, `status` and `ui`, run as an administrator or a tenant would run them.

mod blockers;
mod habits;
mod history;
mod holdings;
mod life;
mod on_call;
mod page;
mod racks;
mod remedies;
mod tenant;
mod verbs;
mod verdicts;
mod what_if;

use std::{env, fs, path::PathBuf, process::Command};

use muster_e2e::{Operator, wait};
use tempfile::TempDir;

use crate::support::*;

/// Someone's files, and a kubeconfig whose context has the story's namespace.
struct Desk(TempDir);

impl Desk {
    fn of_admin(story: &Story) -> Self {
        Self::new(story, None)
    }

    fn new(story: &Story, token: Option<&str>) -> Self {
        let mut config: Value = serde_json::from_slice(&fs::read(server().kubeconfig()).unwrap()).unwrap();
        config["contexts"][0]["context"]["namespace"] = json!(story.namespace);
        token.inspect(|token| config["users"][0]["user"]["token"] = json!(token));
        let desk = Self(tempfile::tempdir().unwrap());
        fs::write(desk.file("kubeconfig"), config.to_string()).unwrap();
        desk
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Saves a manifest, and returns the name of its file.
    fn save(&self, manifest: &Manifest) -> String {
        let typed = manifest.clone().with(json!({"apiVersion": manifest.kind.api_version, "kind": manifest.kind.name}));
        let name = format!("{}.yaml", manifest.body.name());
        fs::write(self.file(&name), serde_saphyr::to_string(&typed.body).unwrap()).unwrap();
        name
    }

    fn command(&self, program: PathBuf, line: &str) -> Command {
        let mut command = Command::new(program);
        command.args(line.split(' ')).current_dir(self.0.path()).env("KUBECONFIG", self.file("kubeconfig"));
        command.env("MUSTER_KINDS", KINDS.trim_start_matches("--kinds="));
        command
    }

    fn muster(&self, line: &str) -> Command {
        self.command(Operator::binary().unwrap(), line)
    }

    #[track_caller]
    fn says(&self, line: &str) -> String {
        outcome(&mut self.muster(line)).unwrap()
    }

    #[track_caller]
    fn refuses(&self, line: &str) -> String {
        outcome(&mut self.muster(line)).unwrap_err()
    }

    /// Runs a line in a shell.
    #[track_caller]
    fn paste(&self, line: &str) -> String {
        let tools = server().kubectl_path().unwrap().parent().unwrap().to_owned();
        let path = env::join_paths([tools].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap();
        outcome(self.command("sh".into(), "-c").arg(line).env("PATH", path))
            .unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    /// Pastes the command that the text of `explain` has below the remedy with these words.
    #[track_caller]
    fn follows(&self, work: &str, remedy: &str) {
        let text = self.says(&format!("explain {work}"));
        let command = text.lines().skip_while(|line| !line.contains(remedy)).nth(1);
        self.paste(command.unwrap_or_else(|| panic!("{remedy:?} is not in:\n{text}")));
    }

    /// Waits until the answer has all these parts, and returns it.
    #[track_caller]
    fn comes_to_say(&self, line: &str, parts: &[&str]) -> String {
        let mut last = String::new();
        let _ = wait::until(line, || {
            last = outcome(&mut self.muster(line)).unwrap_or_else(|error| error);
            Ok(parts.iter().all(|part| squeezed(&last).contains(part)).then_some(()))
        });
        assert_says(&last, parts);
        last
    }

    #[track_caller]
    fn data(&self, line: &str) -> Value {
        serde_json::from_str(&self.says(&format!("{line} -o json"))).unwrap()
    }
}

/// Standard output, or else standard error.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

/// One field of each item of a list, in alphabetical order.
fn each<'a>(answer: &'a Value, list: &str, field: &str) -> Vec<&'a str> {
    let mut all = Vec::from_iter(answer.items(list).iter().map(|item| item.text(field)));
    all.sort_unstable();
    all
}

fn squeezed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Whatever the widths of the columns.
#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(squeezed(text).contains(part), "{part:?} is not in:\n{text}");
    }
}
