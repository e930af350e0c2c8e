//! Reads the YAML or JSON that one would apply, as kubectl does. Every command reads its files through this.

use serde_json::Value;
use serde_saphyr::Error;

/// Aliases may add this many values to a file, and so many more for each of its bytes.
const ALIASED: (usize, usize) = (1_000_000, 8);
const MOST_VALUES: usize = 20_000_000;

/// Each object, with its place in words for an error. As with kubectl, a list stands for its items.
pub fn read(yaml: &str) -> Result<Vec<(String, Value)>, String> {
    let documents = (1..).zip(documents(yaml)?).filter(|(_, document)| !document.is_null());
    Ok(documents.flat_map(|(number, document)| objects(format!("document {number}"), document)).collect())
}

pub fn documents(text: &str) -> Result<Vec<Value>, String> {
    let text = text.trim_start_matches('\u{feff}');
    let stream = text.trim_start().starts_with('{').then(|| {
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        (stream.by_ref().collect::<Result<Vec<_>, _>>(), stream.byte_offset())
    });
    let mut all = match stream {
        Some((Ok(all), _)) => all,
        // YAML may begin with a brace too, but has no two objects in a row.
        Some((Err(error), at)) if at > 0 && text[at..].trim_start().starts_with('{') => return Err(error.to_string()),
        Some((Err(error), 0)) if text.trim_start_matches(['{', ' ', '\t', '\r', '\n']).starts_with('"') => {
            yaml(text).map_err(|_| format!("it is not valid JSON: {error}"))?
        }
        _ => yaml(text)?,
    };
    all.iter_mut().for_each(make_whole);
    Ok(all)
}

fn yaml(text: &str) -> Result<Vec<Value>, String> {
    let aliased = MOST_VALUES.min(ALIASED.0 + ALIASED.1 * text.len());
    // The parser's own limits would refuse the nodes of a large cluster, and many Jobs that share their parts.
    let options = serde_saphyr::options! {
        with_snippet: false,
        // For kubectl, a file mode of 0644 is 420.
        legacy_octal_numbers: true,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: aliased },
        budget: serde_saphyr::budget! {
            max_documents: 1_000_000,
            max_events: 2 * MOST_VALUES,
            max_nodes: MOST_VALUES,
            max_aliases: MOST_VALUES,
            max_anchors: MOST_VALUES,
            max_merge_keys: MOST_VALUES,
            max_recorded_anchor_events: aliased,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        // The parser stumbles only at the next key.
        let before = text.lines().zip(1..).take(error.location().map_or(0, |at| at.line() as usize));
        match before
            .filter(|(line, _)| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}'))
            .last()
        {
            Some((_, line)) => {
                format!("{}; line {line} has a no-break space, which is no space to YAML", fault(&error))
            }
            None => fault(&error),
        }
    })
}

/// kubectl sends 2.0 and 1e3 as whole numbers.
fn make_whole(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < i64::MAX as f64);
            whole.into_iter().for_each(|whole| *number = (whole as i64).into());
        }
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(fields) => fields.values_mut().for_each(make_whole),
        _ => {}
    }
}

/// The parser words its own limits and options in Rust's notation.
pub fn fault(error: &Error) -> String {
    let mut cause = error.without_snippet();
    while let Error::AliasError { error, .. } = cause {
        cause = error.without_snippet();
    }
    match (cause, error.location().map(|at| at.line())) {
        (Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. }, Some(line)) => {
            format!("by line {line} it is too large or too deeply nested, with its aliases written out")
        }
        (Error::DuplicateMappingKey { key, .. }, Some(line)) => {
            let key = key.as_deref().unwrap_or("a key");
            let is_head = ["apiVersion", "kind", "metadata"].contains(&key);
            let remedy =
                if is_head { "if another object begins there, put a line of --- before it" } else { "remove one" };
            format!("line {line} states {key:.100} a second time; {remedy}")
        }
        _ => error.to_string(),
    }
}

/// Those of a list, and none of anything else.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// As kubectl names it, such as `job/train`.
pub fn title(object: &Value) -> String {
    let mut names = ["name", "generateName"].into_iter().filter_map(|field| object["metadata"][field].as_str());
    let name = names.find(|name| !name.is_empty()).unwrap_or_default();
    format!("{}/{name}", object["kind"].as_str().unwrap_or_default().to_lowercase())
}

/// The API server leaves the kind out of the items of a list such as a `JobList`.
fn objects(place: String, mut manifest: Value) -> Vec<(String, Value)> {
    let of_items = manifest["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let version = manifest["apiVersion"].clone();
    let item = |(number, item): (u32, &mut Value)| {
        if let Some(kind) =
            of_items.as_ref().filter(|kind| !kind.is_empty() && item.is_object() && item["kind"].is_null())
        {
            (item["kind"], item["apiVersion"]) = (kind.as_str().into(), version.clone());
        }
        objects(format!("{place}, item {number}"), item.take())
    };
    match manifest.get_mut("items") {
        Some(Value::Array(items)) => (1..).zip(items).flat_map(item).collect(),
        Some(Value::Null) if of_items.is_some() => Vec::new(),
        _ => vec![(place, manifest)],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values(text: &str) -> Vec<Value> {
        read(text).unwrap().into_iter().map(|(_, object)| object).collect()
    }

    /// Each is what `kubectl label --local -o json` of 1.34 prints for it.
    #[test]
    fn scalars_are_what_they_are_to_kubectl() {
        let cases = json!({
            "0755": 493, "-0755": -493, "0o17": 15, "089": 89, "0x1F": 31, "0b11": 3, "1_000": 1000, "+1": 1, "2.0": 2,
            "1.": 1, "1e3": 1000, "12e03": 12000, ".5": 0.5, "1.10": 1.1, "yes": true, "y": true, "on": true, "No": false,
            "~": null, "1:30": "1:30", "2026-01-01": "2026-01-01", "'2.0'": "2.0", "!!str 12": "12", "!foo bar": "bar",
            "{7: a, true: b}": {"7": "a", "true": "b"}, "[a,\nb]": ["a", "b"], "\"a\nb\"": "a b",
        });
        let read = cases.as_object().unwrap().keys().map(|text| {
            (text.clone(), documents(&format!("a: {text}")).map_or_else(Value::from, |all| all[0]["a"].clone()))
        });
        assert_eq!(Value::from_iter(read), cases);
    }

    #[test]
    fn objects_may_stand_in_a_row_between_dashes_or_in_a_list() {
        let (one, two) = (
            r#"{"apiVersion": "batch/v1", "kind": "Job", "a": 1.0}"#,
            r#"{"apiVersion": "batch/v1", "kind": "Job", "a": 2}"#,
        );
        let forms = [
            format!("{one}{two}"),
            format!("\u{feff}{one}\r\n{two}\r\n"),
            format!("{one}\n---\n{two}\n---\nkind: List\nitems:\n"),
            format!("{{kind: List, items: [{one}, {two}]}}"),
            r#"{"apiVersion": "batch/v1", "kind": "JobList", "items": [{"a": 1}, {"a": 2}]}"#.into(),
        ];
        let expected = [1, 2].map(|a| json!({"apiVersion": "batch/v1", "kind": "Job", "a": a}));
        forms.iter().for_each(|form| assert_eq!(values(form), expected, "{form}"));
        assert!(read(&format!("{one}\n{two}\n{{\"a\": }}")).unwrap_err().contains("line 3"));
    }

    #[test]
    fn many_objects_may_share_their_parts() {
        let jobs = "- {<<: *job, spec: *spec}\n".repeat(12_000);
        let all = values(&format!("kind: List\nitems:\n- &job {{kind: Job, spec: &spec {{a: [1, 2]}}}}\n{jobs}"));
        assert_eq!((all.len(), &all[12_000]), (12_001, &json!({"kind": "Job", "spec": {"a": [1, 2]}})));
    }

    #[test]
    fn a_key_that_is_stated_twice_is_named_with_the_likely_cause() {
        assert_eq!(
            read(&"apiVersion: v1\nkind: Node\n".repeat(2)).unwrap_err(),
            "line 3 states apiVersion a second time; if another object begins there, put a line of --- before it"
        );
        assert_eq!(read("spec:\n  a: 1\n  a: 2\n").unwrap_err(), "line 3 states a a second time; remove one");
    }

    #[test]
    fn a_slip_that_the_parser_meets_only_later_is_named() {
        assert!(
            read("a:\u{a0}1\nb: 2\n").unwrap_err().ends_with("line 1 has a no-break space, which is no space to YAML")
        );
        assert!(read("{\n\"a\": 1,\n// why\n\"b\": 2 3: 4}").unwrap_err().starts_with("it is not valid JSON: "));
    }

    #[test]
    fn aliases_that_multiply_are_refused_in_plain_words() {
        let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{}, ", at - 1).repeat(9));
        let fault = documents(&format!("a0: &a0 [x]\n{}", String::from_iter((1..12).map(level)))).unwrap_err();
        assert!(fault.starts_with("by line ") && fault.ends_with("with its aliases written out"), "{fault}");
    }
}
