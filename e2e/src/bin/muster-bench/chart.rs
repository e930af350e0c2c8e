//! The headline ratios as bars on a logarithmic scale.
//!
//! The background is clear and the colours are mid-tones, so it reads on light and on dark pages.

use crate::{
    figures::rounded,
    report::{Comparison, Row},
};

const WIDTH: f64 = 820.0;
const LINE: f64 = 22.0;
/// Where the scale begins and ends. Names stand to its left, and figures to its right.
const SCALE: (f64, f64) = (250.0, 590.0);
const GREY: &str = "#777f89";
const BETTER: &str = "#3584e4";
const WORSE: &str = "#d9730d";

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x:.0}\" y=\"{y:.0}\" {attributes}>{words}</text>\n")
}

fn bars(comparison: &Comparison) -> impl Iterator<Item = (f64, Row<'_>)> {
    comparison
        .rows()
        .filter(|row| row.muster.is_some_and(|figure| figure.headline))
        .filter_map(|row| Some((row.advantage()?, row)))
}

pub fn svg(comparisons: &[Comparison]) -> String {
    let peer = comparisons.iter().find_map(|comparison| comparison.peer.as_ref()).map_or("a peer", |(name, _)| name);
    let powers = || comparisons.iter().flat_map(bars).map(|(ratio, _)| ratio.log10());
    let (low, high) = (powers().fold(0.0, f64::min).floor(), powers().fold(1.0, f64::max).ceil());
    let x = |power: f64| SCALE.0 + (power - low) / (high - low) * (SCALE.1 - SCALE.0);
    const BOLD: &str = r#"font-weight="bold""#;
    const END: &str = r#"text-anchor="end""#;

    let title = format!("How many times better Muster is than {peer}");
    let mut body = text(8.0, LINE, &format!(r#"{BOLD} font-size="15""#), &title);
    let mut y = 2.0 * LINE;
    body += &(text(WIDTH - 90.0, y, END, "Muster") + &text(WIDTH - 8.0, y, END, peer));
    for power in low as i32..=high as i32 {
        body += &text(x(power.into()), y, r#"text-anchor="middle""#, &format!("{}×", 10_f64.powi(power)));
    }
    for comparison in comparisons.iter().filter(|comparison| bars(comparison).next().is_some()) {
        y += 1.3 * LINE;
        body += &text(8.0, y, BOLD, &comparison.title());
        let (top, height) = (y + 6.0, LINE * bars(comparison).count() as f64);
        for at in (low as i32..=high as i32).map(|power| x(power.into())) {
            body += &format!("<path d=\"M{at:.0} {top:.0}v{height:.0}\" stroke=\"{GREY}\" stroke-opacity=\"0.3\"/>\n");
        }
        for (ratio, row) in bars(comparison) {
            y += LINE;
            let (even, end, colour) = (x(0.0), x(ratio.log10()), if ratio < 1.0 { WORSE } else { BETTER });
            body += &text(20.0, y, "", row.name);
            body +=
                &format!("<path d=\"M{even:.1} {:.0}H{end:.1}\" stroke=\"{colour}\" stroke-width=\"14\"/>\n", y - 5.0);
            body += &text(even.max(end) + 6.0, y, BOLD, &format!("{}×", rounded(ratio)));
            for (right, figure) in [WIDTH - 90.0, WIDTH - 8.0].into_iter().zip(row.muster.into_iter().chain(row.peer)) {
                body += &text(right, y, END, &figure.text());
            }
        }
    }
    let height = (y + LINE).round();
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\" \
         font-family=\"sans-serif\" font-size=\"13\" fill=\"{GREY}\">\n{body}</svg>\n"
    )
}
