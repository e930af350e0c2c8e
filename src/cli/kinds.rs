//! The flag that chooses the kinds that are queued by a description.

use crate::api::adapter;

#[derive(clap::Args)]
#[group(id = "described-kinds")]
pub struct Options {
    /// Turns kinds on or off, or describes new ones, as in '{TaskRun: true, RayJob: false}'
    /// [default: JobSet and the kinds of Ray and Kubeflow are on]
    #[arg(
        long,
        env = "MUSTER_KINDS",
        value_name = "YAML",
        default_value = "",
        hide_default_value = true,
        hide_env_values = true
    )]
    kinds: String,
}

#[derive(Debug, thiserror::Error)]
#[error("in --kinds, {0}")]
pub struct Error(String);

impl Options {
    /// Makes them the kinds of this process.
    pub fn install(&self) -> Result<(), Error> {
        adapter::choose(&self.kinds).map(adapter::install).map_err(Error)
    }

    /// For commands that only look, to which a kind that the operator leaves alone does no harm.
    pub fn install_with_optional(&self) -> Result<(), Error> {
        adapter::choose_from_all(&self.kinds).map(adapter::install).map_err(Error)
    }
}
