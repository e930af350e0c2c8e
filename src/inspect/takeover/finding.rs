//! One thing that a takeover would change, as `-o json` prints it.

use serde::Serialize;

use crate::api::{Key, Kind};

/// The gravest is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Outcome {
    /// It works under Kueue, and would not.
    Refused,
    /// It holds quota, and would lose it.
    Stopped,
    Differs,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub outcome: Outcome,
    /// Empty for what has none.
    pub namespace: String,
    /// As kubectl names an object, or else a field of the Configuration.
    pub name: String,
    pub message: String,
}

impl Outcome {
    pub fn is_obstacle(self) -> bool {
        self <= Self::Stopped
    }

    pub fn about(self, namespace: &str, name: impl ToString, message: impl ToString) -> Finding {
        Finding { outcome: self, namespace: namespace.into(), name: name.to_string(), message: message.to_string() }
    }

    pub fn of(self, kind: &Kind, key: &Key, message: impl ToString) -> Finding {
        self.about(&key.namespace, format!("{}/{}", kind.name.to_lowercase(), key.name), message)
    }
}
