//! Data that a program can simulate, but whose likelihood nobody can compute.

use std::sync::Arc;

use super::law::Law;
use super::{Dist, Parameter};
use crate::expr::{Expr, Shape};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

type Simulate = dyn Fn(&mut Rng, &[f64]) -> Vec<f64> + Send + Sync;
type Summarise = dyn Fn(&[f64]) -> Vec<f64> + Send + Sync;
type Distance = dyn Fn(&[f64], &[f64]) -> f64 + Send + Sync;

/// The user's code behind a `Simulator`, whose arguments are the parameters and the tolerance.
#[derive(Clone)]
pub(crate) struct SimulatorCode {
    pub simulate: Arc<Simulate>,
    pub summarise: Option<Arc<Summarise>>,
    pub distance: Option<Arc<Distance>>,
}

/// Data from a program, fitted by approximate Bayesian computation: see [`Model::abc`](crate::Model::abc).
///
/// `simulate` gets the values of `parameters`, and returns one whole data set by rows. All its randomness must come
/// from the generator that it is given. A NaN in what is compared rejects that simulation.
///
/// A simulation is accepted if its distance from the data is at most `epsilon`. The default distance is Euclidean,
/// once the summaries have been scaled to equal spreads with the same geometric mean; so a lone summary keeps its
/// units. A vector `epsilon` gives each summary its own tolerance, in its own units, in place of that scaling.
#[allow(non_snake_case)]
#[track_caller]
pub fn Simulator(
    simulate: impl Fn(&mut Rng, &[f64]) -> Vec<f64> + Send + Sync + 'static,
    parameters: impl Into<Expr>,
    epsilon: impl Into<Expr>,
) -> Dist {
    let (parameters, epsilon): (Expr, Expr) = (parameters.into(), epsilon.into());
    if epsilon.error().is_none() && !epsilon.is_constant() {
        return Dist::refused(
            "Simulator",
            "epsilon must be fixed, and cannot depend on a latent",
        );
    }
    let flat = [parameters, epsilon].map(|arg| arg.reshape(Shape::new(&[arg.size()])));
    SimulatorCode {
        simulate: Arc::new(simulate),
        summarise: None,
        distance: None,
    }
    .with_args(flat.into())
}

impl SimulatorCode {
    #[track_caller]
    fn with_args(self, args: Vec<Expr>) -> Dist {
        let epsilon = if args[1].size() == 1 {
            Parameter::non_negative("epsilon")
        } else {
            Parameter::positive("epsilon")
        };
        Dist::from_law(
            self,
            vec![Parameter::real("parameters").vector(), epsilon.vector()],
            args,
        )
    }
}

impl Dist {
    /// Makes a [`Simulator`] compare these statistics of the simulated and the real data, and not the data themselves.
    #[track_caller]
    pub fn summary(&self, statistics: impl Fn(&[f64]) -> Vec<f64> + Send + Sync + 'static) -> Dist {
        self.changed("summary statistics", |code| {
            code.summarise = Some(Arc::new(statistics))
        })
    }

    /// Gives a [`Simulator`] its own distance, between the simulated summaries and the real ones, neither scaled.
    #[track_caller]
    pub fn distance(
        &self,
        distance: impl Fn(&[f64], &[f64]) -> f64 + Send + Sync + 'static,
    ) -> Dist {
        if self.simulated().is_some() && self.args[1].size() != 1 {
            return Dist::refused(
                "Simulator",
                "with a distance of your own, epsilon is one number",
            );
        }
        self.changed("a distance", |code| {
            code.distance = Some(Arc::new(distance))
        })
    }

    #[track_caller]
    fn changed(&self, what: &str, change: impl FnOnce(&mut SimulatorCode)) -> Dist {
        match self.simulated().cloned() {
            Some(mut code) => {
                change(&mut code);
                code.with_args(self.args.clone())
            }
            None if self.error().is_some() => self.clone(),
            None => Dist::refused(&self.name(), &format!("only a Simulator takes {what}")),
        }
    }

    pub(crate) fn simulated(&self) -> Option<&SimulatorCode> {
        self.form.law.simulated()
    }
}

impl Law for SimulatorCode {
    fn name(&self) -> String {
        "Simulator".into()
    }

    fn support(&self, _: &[Expr]) -> Support {
        Support::real()
    }

    // Whatever asks for the density gets this error, so nothing can pass over the data.
    fn log_density(&self, _: &Expr, _: &[Expr]) -> Expr {
        let message = "a Simulator has no density: it can only be observed as it stands, and fitted by `abc()`, or by \
                       `sample()` with no kernel named";
        Expr::failed(Error::new(ErrorKind::Unsupported, message))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let values = (self.simulate)(rng, args[0]);
        if values.len() != out.len() {
            let message = format!(
                "the simulator returned {} values, but the variable has {}",
                values.len(),
                out.len()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        out.copy_from_slice(&values);
        Ok(true)
    }

    fn simulated(&self) -> Option<&SimulatorCode> {
        Some(self)
    }
}
