//! What the scheduler or the kubelet says is wrong with a pod.

use serde::Deserialize;

/// The kubelet passes on up to 4 KiB of a container's last words.
const LONGEST_MESSAGE: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub source: Source,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Scheduler,
    /// It has refused or evicted the pod as a whole.
    Kubelet,
    /// With the code of its last exit, if it has run.
    Container {
        name: String,
        exit_code: Option<i32>,
    },
}

/// The reason and message of a condition, a phase or a container's state.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Words {
    pub reason: String,
    pub message: String,
}

impl Trouble {
    pub fn new(source: Source, reason: &str, message: &str) -> Self {
        let message = message.trim();
        let end = message.floor_char_boundary(LONGEST_MESSAGE);
        let message = format!("{}{}", &message[..end], if end < message.len() { " ..." } else { "" });
        Self { source, reason: reason.into(), message }
    }
}
