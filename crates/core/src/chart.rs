//! Helm charts and releases: what goes into Helm, and what becomes of its output. Running it is the runtime's job.

mod contents;
mod generated;
mod inputs;
mod location;
pub mod record;
pub mod release;
mod rendering;
#[cfg(test)]
mod tests;
pub mod values;
mod withheld;

pub use self::contents::{Capabilities, Contents};
pub use self::inputs::{Access, Inputs, Login, Referenced, access_references, values_references};
pub use self::location::{Location, check_digest, check_release_name};
pub use self::rendering::{Rendering, Selection};
pub use self::withheld::Withheld;
use crate::api::ChartSpec;
use crate::import::{Options, Selector};
use crate::{Problem, Reason};

impl ChartSpec {
    #[doc(hidden)]
    pub fn release(&self) -> &str {
        self.release_name.as_deref().unwrap_or(&self.name)
    }

    /// Where the chart is, if the spec is valid.
    #[doc(hidden)]
    pub fn location(&self) -> Result<Location, Problem> {
        let invalid = |cause: String| Problem::invalid(format!("spec.chart: {cause}"));
        check_release_name(self.release()).map_err(invalid)?;
        Location::remote(&self.repository, &self.name, Some(&self.version)).map_err(invalid)
    }

    /// How the chart's objects are selected for the driver `name`.
    #[doc(hidden)]
    pub fn options(&self, name: &str, namespace: &str) -> Result<Options, Problem> {
        let parse =
            |field, texts| Selector::parse_all(field, texts).map_err(|error| Problem::invalid(error.to_string()));
        Ok(Options {
            name: Some(name.into()),
            namespace: Some(namespace.into()),
            keep: parse("spec.chart.keep", &self.keep)?,
            exclude: parse("spec.chart.exclude", &self.exclude)?,
            is_for_operator: true,
            ..Options::default()
        })
    }
}

/// The problem of a chart that cannot be fetched or rendered.
pub fn unavailable(message: impl AsRef<str>) -> Problem {
    Problem::new(Reason::ChartUnavailable, message)
}
