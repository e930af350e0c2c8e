//! Sets of pod indexes in the notation of Jobs, such as `0,3-5`.

use std::ops::RangeInclusive;

pub fn ranges(text: &str) -> impl Iterator<Item = RangeInclusive<u32>> {
    text.split(',').filter_map(|part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    })
}

/// How many of the indexes lie below `limit`.
pub fn count_below(text: &str, limit: u32) -> u32 {
    ranges(text).map(|range| range.end().saturating_add(1).min(limit).saturating_sub(*range.start())).sum()
}

/// Takes indexes in rising order.
pub fn format(indexes: impl IntoIterator<Item = u32>) -> String {
    let indexes: Vec<u32> = indexes.into_iter().collect();
    let runs = indexes.chunk_by(|before, after| before + 1 == *after).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
