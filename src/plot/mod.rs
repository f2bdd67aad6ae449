//! Plots of traces and distributions, as SVG and PNG, and the HTML report.
//!
//! [`Trace::plot`](crate::Trace::plot) returns a builder of options, with one method for each kind
//! of plot.

mod axis;
mod band;
mod builder;
mod convergence;
mod density;
mod distribution;
mod figure;
mod font;
mod joint;
mod layout;
mod marginal;
mod panel;
mod predictive;
mod raster;
mod report;
mod series;
mod shapes;
mod svg;

pub use builder::Plots;
pub use distribution::distributions;
pub use figure::Figure;
pub use marginal::densities;
pub use report::Report;
