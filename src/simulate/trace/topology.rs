//! The cell that says where a job's pods may be: a level, with `required` or `preferred` before it, or `unconstrained`.

use crate::engine::placement::Request;

pub fn read(text: &str) -> Result<Request, String> {
    let words =
        Vec::from_iter(text.split(|c: char| c.is_whitespace() || c == ':' || c == '=').filter(|it| !it.is_empty()));
    let is = |word: &str, known: &str| word.eq_ignore_ascii_case(known);
    let (level, is_required) = match words[..] {
        [word] if ["-", "none", "n/a"].iter().any(|blank| is(word, blank)) => return Ok(Request::default()),
        [word] if is(word, "unconstrained") => (None, false),
        [word, level] if is(word, "required") || is(word, "preferred") => (Some(level), is(word, "required")),
        [level] if !is(level, "required") && !is(level, "preferred") => (Some(level), true),
        _ => return Err("is no request; write a level such as rack, preferred rack, or unconstrained".into()),
    };
    Ok(Request { is_stated: true, level: level.map(Into::into), is_required, ..Request::default() })
}

pub fn write(request: &Request) -> String {
    match &request.level {
        Some(level) => format!("{} {level}", if request.is_required { "required" } else { "preferred" }),
        None if request.is_stated => "unconstrained".into(),
        None => String::new(),
    }
}
