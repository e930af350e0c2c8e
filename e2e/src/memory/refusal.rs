//! The errors that the API answers with.

use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

impl Refusal {
    pub fn new(code: u16, reason: &str, message: impl Into<String>) -> Self {
        Self { code, reason: reason.into(), message: message.into() }
    }

    pub fn bad_request(error: impl ToString) -> Self {
        Self::new(400, "BadRequest", error.to_string())
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(403, "Forbidden", message)
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(404, "NotFound", format!("{what} not found"))
    }

    pub fn conflict(name: &str) -> Self {
        Self::new(409, "Conflict", format!("{name} has been modified"))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(422, "Invalid", message)
    }

    pub fn unmodelled(what: &str) -> Self {
        Self::new(501, "NotImplemented", format!("{what} needs the real control plane"))
    }

    pub fn status(&self) -> Value {
        let Self { code, reason, message } = self;
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
    }
}

/// Refuses an object as invalid unless `holds`.
pub fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Refusal::invalid(message())) }
}
