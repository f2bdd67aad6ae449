//! Chooses the transform of each latent, and finds the hierarchies whose centering is adapted.

use std::cell::OnceCell;
use std::iter::zip;

use rustc_hash::{FxHashMap, FxHashSet};

use super::correlated::MAX_CORRELATED_LEN;
use super::detect::detect_non_centered;
use super::detect_series::{DetectedSeries, detect_linear_recurrences};
use super::hierarchy::Hierarchy;
use super::rows::{CorrelatedRows, has_short_rows};
use super::series::LinearSeries;
use super::transform::{NonCenteredForm, Parameterization, SiteTransform};
use crate::dist::LocationScale;
use crate::expr::axis_ops::{broadcast_rows, diagonals, last_axis_len, with_last_axis_len};
use crate::expr::{Expr, NodeKey, Shape, greater};
use crate::lower::analysis::{UseGraph, find_discrete_dependents, flatten};
use crate::model::{Latent, Model, TermKind};
use crate::transform::{Support, all_of};

/// How one latent is lowered.
pub(in crate::lower) struct SitePlan {
    pub transform: SiteTransform,
    /// Set if warm-up adapts the centering of the latent.
    pub hierarchy: Option<Hierarchy>,
}

/// Returns a plan for each latent of `model`. `parameterization` takes the index of a latent.
pub(in crate::lower) fn choose_transforms(
    model: &Model,
    parameterization: impl Fn(usize) -> Parameterization,
) -> Vec<SitePlan> {
    let mut parameterizations = Vec::new();
    let mut forms = Vec::new();
    for (index, latent) in model.latents().iter().enumerate() {
        let parameterization = if latent.support.is_discrete() {
            Parameterization::Constrained
        } else {
            parameterization(index)
        };
        parameterizations.push(parameterization);
        forms.push(match parameterization {
            Parameterization::Adaptive => find_non_centered_form(latent),
            _ => None,
        });
    }
    let mut planner = Planner::new(model, &forms);
    zip(model.latents(), zip(parameterizations, forms))
        .map(
            |(latent, (parameterization, form))| match parameterization {
                Parameterization::Constrained => SitePlan {
                    transform: SiteTransform::Identity,
                    hierarchy: None,
                },
                _ => planner.plan_site(latent, form),
            },
        )
        .collect()
}

/// The results of the analyses of the whole model.
struct Planner<'a> {
    model: &'a Model,
    /// The locations of priors that depend on a discrete latent, among other expressions.
    discrete_dependents: FxHashSet<NodeKey>,
    /// The series that the model computes from each standard latent.
    detected_series: FxHashMap<NodeKey, DetectedSeries>,
    /// The other hierarchies that the model computes from each standard latent.
    detected_hierarchies: FxHashMap<NodeKey, Hierarchy>,
    likelihood_uses: OnceCell<UseGraph<'a>>,
}

impl<'a> Planner<'a> {
    /// `forms` has the non-centred form of each latent whose parameterisation is adaptive.
    fn new(model: &'a Model, forms: &[Option<NonCenteredForm>]) -> Self {
        let latents = model.latents();
        let mut locations = Vec::new();
        let mut standard_latents = FxHashMap::default();
        for (latent, form) in zip(latents, forms) {
            if let Some(NonCenteredForm::Elementwise(form)) = form {
                locations.push(&form.location);
                if is_standard(form) {
                    standard_latents.insert(latent.variable.key(), &latent.variable);
                }
            }
        }
        let mut planner = Self {
            model,
            discrete_dependents: find_discrete_dependents(model, locations.into_iter()),
            detected_series: FxHashMap::default(),
            detected_hierarchies: FxHashMap::default(),
            likelihood_uses: OnceCell::new(),
        };
        if !standard_latents.is_empty() {
            let other_terms = model.terms().iter().filter(|term| match term.kind {
                TermKind::Prior { latent } => {
                    !standard_latents.contains_key(&latents[latent].variable.key())
                }
                _ => true,
            });
            let uses = UseGraph::new(other_terms.map(|term| &term.log_density));
            planner.detected_series = detect_linear_recurrences(&uses, &standard_latents);
            planner.detected_hierarchies = detect_non_centered(&uses, &standard_latents);
        }
        planner
    }

    /// The uses in all terms but the priors, whose latents may themselves be reparameterised to
    /// follow the latent in question.
    fn likelihood_uses(&self) -> &UseGraph<'a> {
        self.likelihood_uses.get_or_init(|| {
            let terms = self.model.terms().iter();
            let terms = terms.filter(|term| !matches!(term.kind, TermKind::Prior { .. }));
            UseGraph::new(terms.map(|term| &term.log_density))
        })
    }

    fn plan_site(&mut self, latent: &Latent, form: Option<NonCenteredForm>) -> SitePlan {
        let mut plan = if let Some(form) = form
            && let Some(hierarchy) = self.build_centered_hierarchy(latent, &form)
        {
            SitePlan {
                transform: SiteTransform::NonCentered(form),
                hierarchy: Some(hierarchy),
            }
        } else {
            SitePlan {
                transform: SiteTransform::Support,
                hierarchy: self.take_detected_hierarchy(latent),
            }
        };
        if let Some(Hierarchy::LocationScale { noise, .. } | Hierarchy::Rows { noise, .. }) =
            &mut plan.hierarchy
        {
            *noise = self.likelihood_uses().find_noise_scale(&latent.variable);
        }
        plan
    }

    /// The hierarchy of a latent that is declared in centred form, or `None` if reparameterising it
    /// would gain nothing.
    fn build_centered_hierarchy(
        &self,
        latent: &Latent,
        form: &NonCenteredForm,
    ) -> Option<Hierarchy> {
        match form {
            NonCenteredForm::Elementwise(LocationScale {
                location, scale, ..
            }) => {
                // If the location depends on a discrete latent, the reparameterised latent shifts
                // with it as far as the data allow, so that the discrete latent can change.
                let is_hierarchical =
                    !scale.is_constant() || self.discrete_dependents.contains(&location.key());
                is_hierarchical.then(|| Hierarchy::location_scale(location.clone(), scale.clone()))
            }
            NonCenteredForm::ZeroSum { scale, .. } => {
                (!scale.is_constant()).then(|| Hierarchy::location_scale(0.into(), scale.clone()))
            }
            NonCenteredForm::Series(series) => {
                Some(self.build_series_hierarchy(latent, series.clone(), &latent.variable))
            }
            NonCenteredForm::Rows { rows, .. } if has_short_rows(latent.variable.shape()) => {
                Some(Hierarchy::rows(rows.clone(), false))
            }
            NonCenteredForm::Rows { rows, .. } => Some(Hierarchy::location_scale(
                rows.location.clone(),
                rows.factor.clone(),
            )),
        }
    }

    /// The hierarchy that the model writes in non-centred form with `latent` as its `z`, if any.
    fn take_detected_hierarchy(&mut self, latent: &Latent) -> Option<Hierarchy> {
        let key = latent.variable.key();
        match self.detected_series.remove(&key) {
            Some(DetectedSeries { series, scan }) => {
                Some(self.build_series_hierarchy(latent, series, &scan))
            }
            None => self.detected_hierarchies.remove(&key),
        }
    }

    /// `values` is the expression that holds the values of `series`.
    fn build_series_hierarchy(
        &self,
        latent: &Latent,
        series: LinearSeries,
        values: &Expr,
    ) -> Hierarchy {
        let mut observations = self
            .likelihood_uses()
            .find_observations(values, latent.variable.size());
        // If the observation depended on discrete latents, each of them would move the whole
        // series, and the cost of a sweep over them would be quadratic in its length.
        let coefficients = observations
            .iter()
            .flat_map(|observation| [&observation.factor, &observation.offset]);
        let dependents = find_discrete_dependents(self.model, coefficients);
        observations.retain(|observation| {
            !dependents.contains(&observation.factor.key())
                && !dependents.contains(&observation.offset.key())
        });
        Hierarchy::Series {
            series,
            observations,
        }
    }
}

/// The non-centred form of the prior of `latent`, if it has one that respects its support.
fn find_non_centered_form(latent: &Latent) -> Option<NonCenteredForm> {
    match_location_scale(latent)
        .or_else(|| match_series(latent))
        .or_else(|| match_multivariate_normal(latent))
        .or_else(|| match_zero_sum_normal(latent))
}

fn is_unbounded(support: &Support) -> bool {
    matches!(
        support,
        Support::Interval {
            lower: None,
            upper: None
        }
    )
}

fn match_location_scale(latent: &Latent) -> Option<NonCenteredForm> {
    let form = latent.dist.as_ref()?.location_scale()?;
    let has_full_support = match &latent.support {
        Support::Interval {
            lower: Some(lower),
            upper: None,
        } => form.exponentiated && lower.literal() == Some(&[0.0]),
        support => is_unbounded(support),
    };
    has_full_support.then_some(NonCenteredForm::Elementwise(form))
}

fn match_series(latent: &Latent) -> Option<NonCenteredForm> {
    let shape = Shape::new(latent.variable.shape().dims());
    if !is_unbounded(&latent.support) || shape.size() <= 1 {
        return None;
    }
    let [ar_coefficient, location, scale] =
        latent.dist.as_ref()?.gaussian_markov_parameters(&shape)?;
    Some(NonCenteredForm::Series(LinearSeries {
        ar_coefficient: flatten(&ar_coefficient),
        location: flatten(&location),
        scale: flatten(&scale),
    }))
}

fn match_multivariate_normal(latent: &Latent) -> Option<NonCenteredForm> {
    let dist = latent.dist.as_ref()?;
    let shape = latent.variable.shape();
    let [location, factor] = dist.multivariate_normal()?;
    let is_single_vector = last_axis_len(shape) == shape.size();
    let is_supported_size = shape.size() > 0
        && (has_short_rows(shape) || (is_single_vector && shape.size() <= MAX_CORRELATED_LEN));
    let has_one_uncertain_factor = factor.shape().dims().len() == 2 && !factor.is_constant();
    if !(is_supported_size && has_one_uncertain_factor && is_unbounded(&latent.support)) {
        return None;
    }
    Some(NonCenteredForm::Rows {
        rows: CorrelatedRows::new(&location, &factor, shape),
        validity: all_of(&greater(diagonals(&factor), 0.0), 1) + dist.invalid_args_penalty(),
    })
}

fn match_zero_sum_normal(latent: &Latent) -> Option<NonCenteredForm> {
    let shape = Shape::new(latent.variable.shape().dims());
    let sigma = latent.dist.as_ref()?.zero_sum_scale()?;
    if last_axis_len(&shape) < 2 || shape.size() == 0 {
        return None;
    }
    let scale = if sigma.shape().is_scalar() {
        sigma
    } else {
        let free_shape = with_last_axis_len(&shape, last_axis_len(&shape) - 1);
        flatten(
            &(broadcast_rows(&sigma, &free_shape)
                + Expr::constant(vec![0.0; free_shape.size()], free_shape)),
        )
    };
    Some(NonCenteredForm::ZeroSum { scale, shape })
}

/// Whether `form` has location 0 and scale 1.
fn is_standard(form: &LocationScale) -> bool {
    let is_literal = |expr: &Expr, expected: f64| {
        expr.literal()
            .is_some_and(|values| values.iter().all(|&value| value == expected))
    };
    !form.exponentiated && is_literal(&form.location, 0.0) && is_literal(&form.scale, 1.0)
}
