//! `muster convert`: rewrites manifests of Kueue's `v1beta1` as `v1beta2`, with no cluster.

mod fields;
mod layout;

use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::Value;

use super::files;
use super::output::{self, inert};
use super::process::Result;
use crate::api::manifests;

pub use fields::convert;

const MOST_MIB: u64 = 256;

#[derive(clap::Args)]
pub struct Options {
    /// A manifest, a directory of them, or - for standard input. It may be repeated.
    #[arg(short, long, value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,
}

/// Prints nothing unless all can be converted, since the next command in a pipe would apply the first part.
pub fn run(Options { filename }: Options) -> Result {
    let (mut documents, mut report) = (Vec::new(), String::new());
    for path in files::manifests_at(&filename)? {
        let (text, mut notes) = (files::read_exactly(&path, MOST_MIB)?, Vec::new());
        documents.extend(rewrite(&text, &mut notes).map_err(|fault| format!("{}: {fault}", path.display()))?);
        report.extend(notes.iter().map(|note| format!("{}\n", inert(&format!("{}: {note}", path.display())))));
    }
    if documents.is_empty() {
        return Err("the manifest holds no object".into());
    }
    _ = io::stderr().write_all(report.as_bytes());
    // kubectl reads all of a stream as JSON if it begins with a brace.
    let lead = if documents.len() > 1 && documents[0].trim_start().starts_with('{') { "---\n" } else { "" };
    output::print_exactly(format!("{lead}{}", documents.join("---\n"))).map(drop)
}

/// The documents of a file, each ending in a line break.
fn rewrite(text: &str, notes: &mut Vec<String>) -> std::result::Result<Vec<String>, String> {
    // The parser's faults name lines of the whole file.
    let count = manifests::documents(text)?.iter().filter(|it| !it.is_null()).count();
    let (mut written, mut found) = (Vec::new(), 0);
    for document in layout::documents(text) {
        let mut read = manifests::documents(&document)?.into_iter().filter(|it| !it.is_null());
        let Some(old) = read.next() else {
            written.extend(Some(document).filter(|comments| !comments.trim().is_empty()));
            continue;
        };
        found += 1;
        let mut new = old.clone();
        convert(&mut new, notes).map_err(|fault| format!("document {found}: {fault}"))?;
        let says = |text: &String, value: &Value| manifests::documents(text).is_ok_and(|read| read == [value.clone()]);
        written.push(match (new == old).then(|| document.clone()).or_else(|| layout::edit(&document, &old, &new)) {
            Some(edited) if new == old || says(&edited, &new) => edited,
            _ if serde_json::from_str::<Value>(&document).is_ok() => format!("{new:#}\n"),
            _ => {
                notes.push(format!("document {found} is written anew, without its comments, anchors and order"));
                serde_saphyr::to_string(&new).map_err(|error| error.to_string())?
            }
        });
    }
    match found == count {
        true => Ok(if found == 0 { Vec::new() } else { written }),
        false => Err("its documents must be separated by lines of ---".into()),
    }
}

#[cfg(test)]
mod tests;
