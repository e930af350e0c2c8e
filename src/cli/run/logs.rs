//! The operator's log. Tenants and other controllers write much of its text, so none of that can forge a line.

use std::io::{self, Write};

use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

use crate::cli::output::{has_colour, inert, inert_json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    // The client logs each failed request by itself, without saying what it was for.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    let filter =
        ["kube_client=off", "kube_runtime=off"].into_iter().flat_map(str::parse).fold(filter, EnvFilter::add_directive);
    let logs = tracing_subscriber::fmt().with_env_filter(filter);
    let fields = debug_fn(|line, field, value| match field.name() {
        "message" => line.write_str(&inert(&format!("{value:?}"))),
        name => write!(line, "{name}={}", inert(&format!("{value:?}"))),
    });
    match format {
        Format::Text => {
            logs.with_ansi(has_colour(&io::stderr())).fmt_fields(fields.delimited(" ")).with_writer(io::stderr).init();
        }
        Format::Json => logs.json().flatten_event(true).with_writer(|| JsonLines).init(),
    }
}

/// Standard error, which is given a whole line at a time.
struct JsonLines;

impl Write for JsonLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(inert_json(&String::from_utf8_lossy(line)).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
