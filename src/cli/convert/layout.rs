//! Changes the text of a YAML document as little as its new value needs, so that comments and order survive.
//!
//! It goes by lines and their indentation, and so knows block style alone. The caller must read the result back.

use serde_json::{Map, Value};

type Lines = Vec<String>;

/// Splits at the lines where kubectl does.
pub fn documents(text: &str) -> Vec<String> {
    let mut all = vec![String::new()];
    for mut line in text.split_inclusive('\n') {
        if let Some(rest) = line.strip_prefix("---").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace))
        {
            all.push(String::new());
            line = rest.trim_start();
        }
        all.last_mut().into_iter().for_each(|last| last.push_str(line));
    }
    all.iter_mut().filter(|text| !text.is_empty() && !text.ends_with('\n')).for_each(|text| text.push('\n'));
    all
}

pub fn edit(text: &str, old: &Value, new: &Value) -> Option<String> {
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = block(&Vec::from_iter(text.lines().map(String::from)), old, new)?;
    Some(lines.iter().flat_map(|line| [line, end]).collect())
}

fn block(lines: &[String], old: &Value, new: &Value) -> Option<Lines> {
    match (old, new) {
        _ if old == new => Some(lines.into()),
        (Value::Object(old), Value::Object(new)) if !new.is_empty() => mapping(lines, old, new),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => sequence(lines, old, new),
        _ => None,
    }
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_item(line: &str) -> bool {
    line.trim() == "-" || line.trim_start().starts_with("- ")
}

/// The lines before the first entry, the entries' depth, and the lines of each.
fn entries(lines: &[String], are_items: bool) -> Option<(Lines, usize, Vec<&[String]>)> {
    let (before, rest) = lines.split_at(lines.iter().position(|line| is_content(line))?);
    let depth = indent(&rest[0]);
    let begins = |line: &str| is_content(line) && indent(line) == depth && is_item(line) == are_items;
    begins(&rest[0]).then(|| (before.into(), depth, rest.chunk_by(|_, next| !begins(next)).collect()))
}

fn sequence(lines: &[String], old: &[Value], new: &[Value]) -> Option<Lines> {
    let (mut edited, depth, items) = entries(lines, true).filter(|(.., items)| items.len() == old.len())?;
    for (item, (old, new)) in items.into_iter().zip(old.iter().zip(new)) {
        let mut item = item.to_vec();
        item[0].replace_range(depth..=depth, " ");
        let mut item = block(&item, old, new)?;
        item.first_mut().filter(|first| indent(first) > depth)?.replace_range(depth..=depth, "-");
        edited.extend(item);
    }
    Some(edited)
}

fn mapping(lines: &[String], old: &Map<String, Value>, new: &Map<String, Value>) -> Option<Lines> {
    let (mut edited, depth, entries) = entries(lines, false)?;
    let mut added = Vec::from_iter(new.iter().filter(|(key, _)| !old.contains_key(*key)));
    for entry in entries {
        let (head, body) = entry.split_first()?;
        let (spelt, rest) = head[depth..].split_once(": ").or_else(|| Some((head[depth..].strip_suffix(':')?, "")))?;
        let key = spelt.trim().trim_matches(['"', '\'']);
        let was = old.get(key)?;
        match new.get(key) {
            Some(is) if is == was => edited.extend_from_slice(entry),
            Some(is) => match (was, is, block(body, was, is).filter(|_| !is_content(rest))) {
                (.., Some(body)) => edited.extend([head.clone()].into_iter().chain(body)),
                (Value::String(was), Value::String(is), _) if rest.contains(was) => {
                    edited.push(format!("{}{}", &head[..head.len() - rest.len()], rest.replacen(was, is, 1)));
                    edited.extend_from_slice(body);
                }
                _ => edited.extend(replace(entry, depth, [(key, is)])?),
            },
            None => match added.iter().position(|(_, is)| *is == was) {
                Some(renamed) => {
                    edited.push(head.replacen(key, added.remove(renamed).0, 1));
                    edited.extend_from_slice(body);
                }
                None => {
                    // What takes its place has a name that begins alike, or else comes last.
                    let heirs = added.extract_if(.., |(name, _)| name.get(..8) == key.get(..8));
                    edited.extend(replace(entry, depth, heirs.map(|(name, is)| (name.as_str(), is)))?);
                }
            },
        }
    }
    edited.extend(replace(&[], depth, added.into_iter().map(|(name, is)| (name.as_str(), is)))?);
    Some(edited)
}

/// New entries in the place of an old one, of which only the comments stay.
fn replace<'a>(entry: &[String], depth: usize, new: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Option<Lines> {
    let (own, after) = entry.split_at(entry.iter().rposition(|line| is_content(line)).map_or(0, |last| last + 1));
    let comments = own.iter().filter_map(|line| Some(line[format!(" {line}").find(" #")?..].to_owned()));
    let mut lines = Vec::from_iter(comments);
    for (key, value) in new {
        let text = serde_saphyr::to_string(&Map::from_iter([(key.into(), value.clone())])).ok()?;
        lines.extend(text.lines().map(String::from));
    }
    Some(lines.iter().map(|line| format!("{:depth$}{line}", "")).chain(after.iter().cloned()).collect())
}
