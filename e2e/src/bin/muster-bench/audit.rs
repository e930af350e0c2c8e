//! The controller's writes, from the API server's audit log.
//!
//! During a run only the log's size is read. It shows whether the controller still writes, and
//! marks a moment up to which the writes are counted afterwards.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::PathBuf,
};

use anyhow::{Context, Result};
use muster_e2e::ApiServer;

use crate::{api::string_after, procfs};

pub struct Audit(PathBuf);

#[derive(Default)]
pub struct Writes {
    /// By resource and subresource, whether or not they were accepted.
    pub by_resource: BTreeMap<String, usize>,
    pub refused: usize,
}

impl Writes {
    pub fn total(&self) -> usize {
        self.by_resource.values().sum()
    }
}

impl Audit {
    pub fn of(server: &ApiServer) -> Result<Self> {
        Ok(Self(procfs::flag(server.process_ids()[0], "--audit-log-path")?.into()))
    }

    /// Oldest first. At 100 MB the server moves `audit.log` to `audit-<time>.log`.
    fn files(&self) -> Result<Vec<PathBuf>> {
        let (directory, stem) = self.0.parent().zip(self.0.file_stem()).context("the audit log has no name")?;
        let mut files = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        files.retain(|file| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(stem.as_encoded_bytes()))
        });
        files.sort();
        Ok(files)
    }

    pub fn size(&self) -> Result<u64> {
        // A file may be moved between the two looks.
        Ok(self.files()?.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum())
    }

    /// The writes that were logged when the log had this size.
    pub fn writes(&self, mut size: u64) -> Result<Writes> {
        let mut writes = Writes::default();
        for file in self.files()? {
            for line in BufReader::new(File::open(file)?).lines() {
                let line = line?;
                let Some(rest) = size.checked_sub(line.len() as u64 + 1) else { return Ok(writes) };
                size = rest;
                let target = line.split_once(r#""objectRef":{"#).and_then(|(_, rest)| rest.split_once('}'));
                let (target, outcome) = target.with_context(|| format!("an audited write names no object: {line}"))?;
                let parts = [r#""resource":""#, r#""subresource":""#].map(|key| Some(string_after(target, key)?.0));
                *writes.by_resource.entry(parts.into_iter().flatten().collect::<Vec<_>>().join("/")).or_default() += 1;
                writes.refused += usize::from(!outcome.contains(r#""code":2"#));
            }
        }
        Ok(writes)
    }
}
