//! The files that commands read and write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

const MIB: u64 = 1 << 20;

/// UTF-8, or UTF-16 after its byte-order mark.
pub fn read(path: &Path, most_mib: u64) -> Result<String, String> {
    let failed = |error: std::io::Error| format!("cannot read {}: {error}", path.display());
    let (file, most, mut bytes) = (File::open(path).map_err(failed)?, most_mib * MIB, Vec::new());
    // A pipe has no size to ask for.
    if file.metadata().map_err(failed)?.len() > most
        || file.take(most + 1).read_to_end(&mut bytes).map_err(failed)? as u64 > most
    {
        return Err(format!("{} is larger than {most_mib} MiB", path.display()));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<(), String> {
    std::fs::write(path, content).map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Fails now for what would fail after the work is done.
pub fn check_place(path: &Path) -> Result<(), String> {
    let directory = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
    match (path.is_dir(), directory.is_dir()) {
        (true, _) => Err(format!("cannot write {}: it is a directory", path.display())),
        (_, false) => Err(format!("cannot write {}: there is no directory {}", path.display(), directory.display())),
        _ => Ok(()),
    }
}

pub fn are_same(a: &Path, b: &Path) -> bool {
    let [a, b] = [a, b].map(|path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok());
    a == b
}
