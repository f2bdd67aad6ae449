//! A finished plot.

use std::path::Path;

use super::raster;
use super::shapes::Scene;
use super::svg::Svg;
use crate::stats::show_in_notebook;
use crate::{Error, ErrorKind, Result};

/// A plot, ready to be saved as SVG or PNG.
#[derive(Clone)]
#[must_use = "a figure does nothing until it is saved or shown"]
pub struct Figure {
    pub(super) scene: Scene,
    pub(super) notes: Vec<String>,
}

impl Figure {
    /// The plot as an SVG document.
    pub fn to_svg(&self) -> String {
        Svg(&self.scene).to_string()
    }

    /// The plot as the bytes of a PNG file.
    pub fn to_png(&self) -> Vec<u8> {
        raster::render_png(&self.scene)
    }

    /// Writes the plot to `path`, in the format that its extension names.
    ///
    /// # Errors
    ///
    /// Returns an error if the extension is not `.svg` or `.png`, or if writing fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        match path
            .extension()
            .map(|extension| extension.to_ascii_lowercase())
        {
            Some(extension) if extension == "svg" => write_file(path, self.to_svg().as_bytes()),
            Some(extension) if extension == "png" => write_file(path, &self.to_png()),
            _ => Err(Error::new(
                ErrorKind::Settings,
                format!("`path` must end in .svg or .png, got {}", path.display()),
            )),
        }
    }

    /// Notes on what the plot omits. They are also printed below it.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Shows the plot in a notebook. The evcxr kernel calls this itself.
    pub fn evcxr_display(&self) {
        show_in_notebook("text/html", &self.to_svg());
    }
}

impl std::fmt::Debug for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Figure({:.0} x {:.0})",
            self.scene.width, self.scene.height
        )
    }
}

pub(super) fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    std::fs::write(path, content).map_err(|cause| {
        let message = format!("cannot write {}: {cause}", path.display());
        Error::new(ErrorKind::Io, message).with_source(cause)
    })
}
