//! Reads the fields of a map one by one, and goes on after a fault, so that one reading finds them all.

use std::fmt;
use std::time::Duration;

use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// What there is to say about one field.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Its path, as in `resources.transformations[0].input`. Empty for the whole file.
    pub field: String,
    /// Otherwise it is a note, and Muster runs all the same.
    pub is_refusal: bool,
    pub why: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.field.is_empty() { "" } else { ": " };
        write!(f, "{}{colon}{}", self.field, self.why)
    }
}

pub struct Section<'a> {
    path: String,
    unread: Map<String, Value>,
    findings: &'a mut Vec<Finding>,
}

impl Section<'_> {
    /// Whatever `read` does not take is refused, since a misspelt setting must not pass for one that is in force.
    pub fn enter<T>(
        path: String,
        value: Value,
        findings: &mut Vec<Finding>,
        read: impl FnOnce(&mut Section) -> T,
    ) -> Option<T> {
        let Value::Object(unread) = value else {
            findings.push(Finding { field: path, is_refusal: true, why: "it must be a map".into() });
            return None;
        };
        let mut section = Section { path, unread, findings };
        let value = read(&mut section);
        for name in section.names() {
            section.refuse(&name, "Muster knows no such field");
        }
        Some(value)
    }

    /// Of the fields that are not taken yet.
    pub fn names(&self) -> Vec<String> {
        self.unread.keys().cloned().collect()
    }

    fn path_of(&self, name: &str) -> String {
        format!("{}{}{name}", self.path, if self.path.is_empty() { "" } else { "." })
    }

    pub fn refuse(&mut self, name: &str, why: impl Into<String>) {
        self.findings.push(Finding { field: self.path_of(name), is_refusal: true, why: why.into() });
    }

    pub fn note(&mut self, name: &str, why: impl Into<String>) {
        self.findings.push(Finding { field: self.path_of(name), is_refusal: false, why: why.into() });
    }

    /// `None` if it is absent or null, and also after a fault.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        self.parse(name, Ok)
    }

    pub fn parse<T: DeserializeOwned, U>(
        &mut self,
        name: &str,
        parse: impl FnOnce(T) -> Result<U, String>,
    ) -> Option<U> {
        let value = self.unread.remove(name).filter(|value| !value.is_null())?;
        let parsed = serde_json::from_value(value).map_err(|error| error.to_string()).and_then(parse);
        parsed.map_err(|why| self.refuse(name, why)).ok()
    }

    /// Takes a field, and says whether it states anything.
    pub fn states(&mut self, name: &str) -> bool {
        self.take(name).is_some_and(|value: Value| value.as_object().is_none_or(|fields| !fields.is_empty()))
    }

    /// Refuses a field that is absent.
    pub fn require(&mut self, name: &str) -> &mut Self {
        if self.unread.get(name).is_none_or(Value::is_null) {
            self.refuse(name, "it is required");
        }
        self
    }

    pub fn duration(&mut self, name: &str) -> Option<Duration> {
        self.parse(name, |value: Value| {
            let span = value.as_str().and_then(|text| if text == "0" { "0s" } else { text }.parse().ok());
            let span = span.and_then(|span: SignedDuration| Duration::try_from(span).ok());
            span.filter(|span| span.as_secs() <= u32::MAX.into())
                .ok_or_else(|| format!("{value} is not a duration such as 90s, 5m or 1h30m"))
        })
    }

    /// One of two words: false for the first, and true for the second.
    pub fn either(&mut self, name: &str, words: [&str; 2]) -> Option<bool> {
        self.parse(name, |word: String| match words.contains(&word.as_str()) {
            true => Ok(word == words[1]),
            false => Err(format!("it is {word:?}, and must be {} or {}", words[0], words[1])),
        })
    }

    pub fn section<T>(&mut self, name: &str, read: impl FnOnce(&mut Section) -> T) -> Option<T> {
        let value = self.take(name)?;
        Section::enter(self.path_of(name), value, self.findings, read)
    }

    /// Reads each map of a list.
    pub fn each(&mut self, name: &str, mut read: impl FnMut(&mut Section)) {
        for (index, item) in self.take::<Vec<Value>>(name).into_iter().flatten().enumerate() {
            Section::enter(format!("{}[{index}]", self.path_of(name)), item, self.findings, &mut read);
        }
    }
}
