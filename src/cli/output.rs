//! Standard output, and text that is safe to send there.

use std::borrow::Cow;
use std::io::{self, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use serde::Serialize;

use super::process::Result;

/// Says whether anyone still reads. A closed pipe is no failure, and only a terminal is sent the colours.
pub fn print(text: impl AsRef<[u8]>) -> Result<bool> {
    write(anstream::stdout().lock(), text.as_ref())
}

/// For the user's own text, of which no byte may be taken for a colour.
pub fn print_exactly(text: impl AsRef<[u8]>) -> Result<bool> {
    write(io::stdout().lock(), text.as_ref())
}

fn write(mut out: impl Write, text: &[u8]) -> Result<bool> {
    match out.write_all(text).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!("cannot write to standard output: {error}").into()),
    }
}

pub fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

pub fn json(answer: &impl Serialize) -> Result<String> {
    Ok(format!("{}\n", inert_json(&serde_json::to_string_pretty(answer)?)))
}

/// Text that someone else wrote, spelt so that it can neither control a terminal nor begin a line of its own.
pub fn inert(text: &str) -> Cow<'_, str> {
    respell(text, is_control, |letter| letter.escape_default().to_string())
}

/// The same for JSON, with the same meaning. Its writer has escaped all that lies below the space, and no more.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    respell(json, |letter| letter > ' ' && is_control(letter), |letter| format!("\\u{:04x}", u32::from(letter)))
}

fn is_control(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn respell(text: &str, must: fn(char) -> bool, spell: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(must) {
        return text.into();
    }
    text.chars().map(|letter| if must(letter) { spell(letter) } else { letter.into() }).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inert_json_means_the_same_and_keeps_its_lines() {
        let value = serde_json::json!(["a\n\x7f\u{9b}\u{202e}\\é"]);
        let json = serde_json::to_string_pretty(&value).unwrap();
        assert_eq!(inert_json(&json), "[\n  \"a\\n\\u007f\\u009b\\u202e\\\\é\"\n]");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&inert_json(&json)).unwrap(), value);
    }
}
