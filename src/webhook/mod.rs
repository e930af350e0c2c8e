//! The admission webhook: it holds work as it is created, and keeps tenants from releasing it.
//!
//! `registration` says which requests the API server sends, and to which `Hook`. `review` learns what a hook needs
//! to know through `reader`, and hands it to the rule, of which each other file has those for one sort of object.
//! No request leaves a trace, so any replica can answer any.
//!
//! Objects stay plain JSON, so that a patch never touches a field that this version does not know.

mod certificate;
mod denial;
mod described;
mod fields;
mod groups;
mod hook;
mod in_use;
mod inheritance;
mod jobs;
mod owners;
mod pods;
mod reader;
mod reapply;
pub mod registration;
mod replacements;
mod replicated;
mod review;
mod server;
mod topology;
mod unlabelled;
mod unsupported;
pub(crate) mod validation;
mod warnings;
mod workloads;

pub use certificate::CertificateSource;
pub use review::Answerer;
pub use server::{Server, in_process};
pub use unlabelled::OPT_IN;
