//! Tables and lists in the report. Long ones are folded.

use html_escape::encode_quoted_attribute as escape;

use crate::simulate::tables::{ALL, Table};

const MOST_OPEN_ROWS: usize = 40;
const MOST_OPEN_ITEMS: usize = 5;

/// A name as text that may break after a dot or a slash, as it does after a hyphen.
pub fn wrappable(name: &str) -> String {
    name.split_inclusive(['.', '/']).map(escape).collect::<Vec<_>>().join("<wbr>")
}

pub fn list(items: &[String]) -> String {
    let list = |items: &[String]| {
        format!("<ul>{}</ul>", String::from_iter(items.iter().map(|it| format!("<li>{}</li>", escape(it)))))
    };
    match items.split_at(items.len().min(MOST_OPEN_ITEMS)) {
        (all, []) => list(all),
        (first, rest) => {
            format!("{}<details><summary>{} more</summary>{}</details>", list(first), rest.len(), list(rest))
        }
    }
}

pub fn table(Table { title, labels, rows }: &Table) -> String {
    let each = rows.iter().enumerate().map(|(index, row)| {
        let repeats = index > 1 && rows[index - 1][0] == row[0];
        let cells = row.iter().enumerate().map(|(column, cell)| match column {
            0 if repeats => "<th></th>".into(),
            _ => {
                let tag = if index == 0 || column == 0 { "th" } else { "td" };
                let class = if column < *labels { "label" } else { "figure" };
                format!(
                    r#"<{tag} class="{class}">{}</{tag}>"#,
                    if column == 0 { wrappable(cell) } else { escape(cell).into() }
                )
            }
        });
        let classes = [(!repeats, "first "), (row[0] == ALL, "all")];
        let class: String = classes.into_iter().filter_map(|(applies, class)| applies.then_some(class)).collect();
        format!("<tr class=\"{class}\">{}</tr>\n", cells.collect::<String>())
    });
    let (state, count) =
        if rows.len() > MOST_OPEN_ROWS { ("", format!(", {} rows", rows.len() - 1)) } else { (" open", String::new()) };
    format!(
        r#"<details{state}><summary>{title}{count}</summary><div class="table"><table>{}</table></div></details>"#,
        each.collect::<String>()
    )
}
