//! Commands to paste. They go to the cluster that was asked, and every word is quoted as it needs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Key, Kind};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shell {
    /// The words with which its user starts this program.
    pub muster: Vec<String>,
    /// Those of their flags that choose the cluster.
    pub flags: Vec<String>,
}

impl Default for Shell {
    fn default() -> Self {
        Self { muster: vec!["muster".into()], flags: Vec::new() }
    }
}

/// An object as commands name it.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub kind: &'static Kind,
    pub key: Key,
}

impl Named {
    pub fn global(kind: &'static Kind, name: &str) -> Self {
        Self { kind, key: Key::cluster(name) }
    }

    /// Several projects have a PodGroup or a Workload, so all but Kubernetes' own kinds get their group.
    fn words(&self) -> Vec<String> {
        let group = if self.kind.group.contains('.') { format!(".{}", self.kind.group) } else { String::new() };
        let mut words = vec![format!("{}{group}/{}", self.kind.name.to_lowercase(), self.key.name)];
        if !self.key.namespace.is_empty() {
            words.extend(["-n".into(), self.key.namespace.to_string()]);
        }
        words
    }
}

/// `None` for words that no shell can pass on.
pub fn join<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<String> {
    shlex::try_join(words).ok()
}

impl Shell {
    fn line(&self, program: &[String], verb: &str, object: &[String], rest: &[&str]) -> Option<String> {
        let words = |all| <[String]>::iter(all).map(String::as_str);
        join(words(program).chain([verb]).chain(words(object)).chain(rest.iter().copied()).chain(words(&self.flags)))
    }

    pub fn kubectl(&self, verb: &str, object: &Named, rest: &[&str]) -> Option<String> {
        self.line(&["kubectl".into()], verb, &object.words(), rest)
    }

    pub fn muster(&self, verb: &str, object: &Named, rest: &[&str]) -> Option<String> {
        self.line(&self.muster, verb, &object.words(), rest)
    }

    pub fn label(&self, object: &Named, key: &str, value: &str) -> Option<String> {
        self.kubectl("label", object, &["--overwrite", &format!("{key}={value}")])
    }

    /// A list is a JSON Patch, and anything else a merge patch.
    pub fn patch(&self, object: &Named, patch: Value) -> Option<String> {
        self.kubectl(
            "patch",
            object,
            &["--type", if patch.is_array() { "json" } else { "merge" }, "-p", &patch.to_string()],
        )
    }

    /// `fields` are those of the object beside its kind and name.
    pub fn create(&self, Named { kind, key }: &Named, mut fields: Value) -> Option<String> {
        (fields["apiVersion"], fields["kind"]) = (kind.api_version().into(), kind.name.into());
        fields["metadata"]["name"] = (*key.name).into();
        let create = self.line(&["kubectl".into()], "create", &[], &["-f", "-"])?;
        Some(format!("{} | {create}", join(["echo", &fields.to_string()])?))
    }
}
