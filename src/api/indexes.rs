//! Sets of pod indexes in the notation of Jobs, such as `0,3-5`.

use std::ops::RangeInclusive;

/// Leaves out a range that does not come after the one before, so that no text yields an index twice.
pub fn ranges(text: &str) -> impl Iterator<Item = RangeInclusive<u32>> {
    let mut reached = None;
    text.split(',').filter_map(move |part| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (Some(first) > reached && first <= last).then(|| {
            reached = Some(last);
            first..=last
        })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_list_counts_an_index_twice() {
        assert_eq!(count_below("0,3-5,9-4294967295", 12), 7);
        assert_eq!(count_below(&"0-2147483646,".repeat(100_000), u32::MAX), 2_147_483_647);
        assert_eq!(ranges("5,2-3,9-7,x,,6").collect::<Vec<_>>(), [5..=5, 6..=6]);
    }
}
