//! The files that commands read and write.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MIB: u64 = 1 << 20;
/// How the files begin that are most often passed in place of their text.
const PACKED: [(&[u8], &str); 6] = [
    (b"\x1f\x8b", "compressed; unpack it with gunzip"),
    (b"\x28\xb5\x2f\xfd", "compressed; unpack it with unzstd"),
    (b"\xfd7zXZ", "compressed; unpack it with unxz"),
    (b"BZh91AY&SY", "compressed; unpack it with bunzip2"),
    (b"PK\x03\x04", "a workbook or a zip archive; save it as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"),
];

/// UTF-8, or UTF-16 after its byte-order mark.
pub fn read(path: &Path, most_mib: u64) -> Result<String, String> {
    Ok(encoding_rs::UTF_8.decode(&bytes(path, most_mib)?).0.into_owned())
}

/// For text that is passed on, in which no letter may be replaced.
pub fn read_exactly(path: &Path, most_mib: u64) -> Result<String, String> {
    match encoding_rs::UTF_8.decode(&bytes(path, most_mib)?) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(format!("{} is not valid {}", path.display(), encoding.name())),
    }
}

fn bytes(path: &Path, most_mib: u64) -> Result<Vec<u8>, String> {
    let path = if path == "-" { Path::new("/dev/stdin") } else { path };
    let failed = |error: std::io::Error| format!("cannot read {}: {error}", path.display());
    let (file, most, mut bytes) = (File::open(path).map_err(failed)?, most_mib * MIB, Vec::new());
    // A pipe has no size to ask for.
    if file.metadata().map_err(failed)?.len() > most
        || file.take(most + 1).read_to_end(&mut bytes).map_err(failed)? as u64 > most
    {
        return Err(format!("{} is larger than {most_mib} MiB", path.display()));
    }
    match PACKED.iter().find(|(start, _)| bytes.starts_with(start)) {
        Some((_, what)) => Err(format!("{} is not text, but {what}", path.display())),
        None => Ok(bytes),
    }
}

/// The files that the values of `-f` name.
pub fn manifests_at(paths: &[PathBuf]) -> Result<Vec<PathBuf>, String> {
    Ok(paths.iter().map(|path| files_at(path)).collect::<Result<Vec<_>, _>>()?.concat())
}

/// As with kubectl, a directory stands for the manifests directly in it.
fn files_at(path: &Path) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let listed = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listed.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    files.retain(|file| file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json"));
    files.sort();
    Ok(files)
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
