//! The chart of a level over time, with a layer for each queue.

use html_escape::encode_quoted_attribute as escape;

use crate::simulate::curve::PERIODS;

const HEIGHT: f64 = 230.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = 18.0;
const TOP: f64 = 10.0;
const FLOOR: f64 = HEIGHT - 24.0;
const TIME_UNITS: [(f64, &str); 4] = [(86400.0, "d"), (3600.0, "h"), (60.0, "m"), (1.0, "s")];

pub struct Stack<'a> {
    pub title: &'a str,
    /// The name of each, and its mean in each period.
    pub layers: Vec<(&'a str, Vec<f64>)>,
    pub quota: Option<f64>,
    /// The highest level and the last second that the axes must show. Charts that stand side by side share them.
    pub most: f64,
    pub seconds: f64,
    /// The second at which the layers end.
    pub ends: f64,
    pub spell: fn(f64) -> String,
    pub wide: bool,
}

/// The smallest of 1, 2 or 5 times a power of ten that is not below `least`.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|step| *step >= least).unwrap_or(10.0 * power)
}

impl Stack<'_> {
    pub fn draw(&self) -> String {
        let width = if self.wide { 1080.0 } else { 528.0 };
        // Bytes are spelt in powers of 1024, so their ticks must be round in those.
        let is_binary = (self.spell)(1024.0) != "1024";
        let unit = if is_binary { 1024_f64.powf((self.most.max(1.0).log2() / 10.0).floor()) } else { 1.0 };
        let step = round_step((self.most / unit / 5.0).max(0.01)) * unit;
        let steps = (self.most / step - 1e-9).ceil().max(1.0);
        let x = |seconds: f64| LEFT + (width - LEFT - RIGHT) * seconds / self.seconds;
        let y = |level: f64| FLOOR - (FLOOR - TOP) * level / (steps * step);
        let rule =
            |class: &str, at: f64| format!(r#"<path class="{class}" d="M{LEFT} {:.1}H{}"/>"#, y(at), width - RIGHT);

        let mut parts = Vec::new();
        for level in (0..=steps as u32).map(|tick| f64::from(tick) * step) {
            let (left, middle, label) = (LEFT - 7.0, y(level) + 4.0, (self.spell)(level));
            parts.extend([
                rule("grid", level),
                format!(r#"<text class="end" x="{left}" y="{middle:.1}">{label}</text>"#),
            ]);
        }
        let (unit, suffix) = TIME_UNITS.into_iter().find(|(unit, _)| self.seconds >= 4.0 * unit).unwrap_or((1.0, "s"));
        let every = round_step((self.seconds / unit / if self.wide { 12.0 } else { 8.0 }).max(1.0));
        for tick in (0..=(self.seconds / unit / every) as u32).map(|tick| f64::from(tick) * every) {
            let (at, below) = (x(tick * unit), FLOOR + 18.0);
            parts.push(format!(
                r#"<path class="grid" d="M{at:.1} {FLOOR}v5"/><text class="middle" x="{at:.1}" y="{below}">{tick}{suffix}</text>"#
            ));
        }
        // Each layer is drawn down to the floor, and the one below it is painted over that, which leaves no seams.
        let mut tops = vec![0.0; PERIODS];
        let layers = self.layers.iter().enumerate().filter(|(_, (_, means))| means.iter().any(|mean| *mean > 0.0));
        let areas = layers.map(|(colour, (name, means))| {
            tops.iter_mut().zip(means).for_each(|(top, mean)| *top += mean);
            let edge = |period: u32| x(self.ends * f64::from(period) / PERIODS as f64);
            let outline: String =
                (1..).zip(&tops).map(|(end, top)| format!("V{:.1}H{:.1}", y(*top), edge(end))).collect();
            format!(
                r#"<path class="q{colour}" d="M{LEFT} {FLOOR}{outline}V{FLOOR}Z"><title>{}</title></path>"#,
                escape(name)
            )
        });
        parts.extend(areas.collect::<Vec<_>>().into_iter().rev());
        parts.extend(self.quota.map(|quota| rule("quota", quota)));
        let (title, parts) = (escape(self.title), parts.concat());
        format!(r#"<svg viewBox="0 0 {width} {HEIGHT}" role="img" aria-label="{title}, over time">{parts}</svg>"#)
    }
}
