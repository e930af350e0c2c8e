//! Words for errors about input: what was written, and what it may have been meant to be.

use std::collections::BTreeSet;

const MOST_LISTED: usize = 10;

/// The known word that is most like this one, with how alike they are from 0 to 1.
pub fn likest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(f64, &'a str)> {
    let word = word[..word.floor_char_boundary(256)].to_lowercase();
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&word, &other.to_lowercase());
    known.into_iter().map(|other| (likeness(other), other)).min_by(|a, b| b.0.total_cmp(&a.0))
}

/// The known word that differs from this one by its case or a slip or two.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    likest(word, known).filter(|(likeness, _)| *likeness >= 0.75).map(|(_, other)| other)
}

/// The end of an error about an unknown word.
pub fn hint<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map(|meant| format!("; did you mean {meant}?")).unwrap_or_default()
}

/// Enough of a cell to find it by.
pub fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(60)])
}

/// The first few, and how many more there are.
pub fn listed(all: &BTreeSet<String>) -> String {
    let first = Vec::from_iter(all.iter().take(MOST_LISTED).map(String::as_str)).join(", ");
    if all.len() > MOST_LISTED { format!("{first} and {} more", all.len() - MOST_LISTED) } else { first }
}
