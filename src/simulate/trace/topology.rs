//! The cell that says where pods may be: a level, with `required` or `preferred` before it, or `unconstrained`. After
//! that come any number of `slice LEVEL SIZE`, and `group NAME`.

use crate::api::topology_request::MOST_LAYERS;
use crate::engine::placement::{Request, Slice};

const FORMS: &str = "is no request; write a level such as rack, preferred rack, or unconstrained, \
    and then perhaps slice hostname 4, or group all";

pub fn read(text: &str, pods: u32) -> Result<Request, String> {
    let words =
        Vec::from_iter(text.split(|c: char| c.is_whitespace() || ":=,".contains(c)).filter(|it| !it.is_empty()));
    let is = |word: &str, known: &str| word.eq_ignore_ascii_case(known);
    let is_mode = |word: &str| is(word, "required") || is(word, "preferred");
    let (level, is_required, mut rest) = match &words[..] {
        [word] if ["-", "none", "n/a"].iter().any(|blank| is(word, blank)) => return Ok(Request::default()),
        [word, rest @ ..] if is(word, "unconstrained") => (None, false, rest),
        [word, level, rest @ ..] if is_mode(word) => (Some(*level), is(word, "required"), rest),
        all @ [word, _, _, ..] if is(word, "slice") => (None, false, all),
        [level, rest @ ..] if !is_mode(level) => (Some(*level), true, rest),
        _ => return Err(FORMS.into()),
    };
    let mut request = Request { is_stated: true, level: level.map(Into::into), is_required, ..Request::default() };
    loop {
        rest = match rest {
            [] => return Ok(request),
            [word, level, size, rest @ ..] if is(word, "slice") && request.slices.len() < MOST_LAYERS => {
                let whole = request.slices.last().map_or(pods, |wider| wider.size);
                let size = size.parse().ok().filter(|size| *size > 0 && whole.is_multiple_of(*size));
                let size = size.ok_or_else(|| format!("has a slice whose size does not divide {whole} pods"))?;
                request.slices.push(Slice { level: level.to_string(), size });
                rest
            }
            [word, name, rest @ ..] if is(word, "group") && level.is_some() && request.group.is_none() => {
                request.group = Some(name.to_lowercase());
                rest
            }
            _ => return Err(FORMS.into()),
        }
    }
}

pub fn write(request: &Request) -> String {
    let head = match &request.level {
        Some(level) => format!("{} {level}", if request.is_required { "required" } else { "preferred" }),
        None if request.is_stated => "unconstrained".into(),
        None => return String::new(),
    };
    let slices = request.slices.iter().map(|Slice { level, size }| format!(" slice {level} {size}"));
    let group = request.group.iter().map(|name| format!(" group {name}"));
    [head].into_iter().chain(slices).chain(group).collect()
}
