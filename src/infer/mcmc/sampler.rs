//! The builder that configures and starts an MCMC run.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::density_problem::UserDensitySource;
use super::problem::ProblemSource;
use super::run::Run;
use super::settings::{BlockSettings, McmcSettings};
use super::sink::{ClosureSink, CsvSink, MAX_RETAINED_DRAW_COUNT, Sink, StreamedDraw};
use super::target::Target;
use crate::infer::density::LogDensity;
use crate::infer::kernel::Kernel;
use crate::infer::options::{RunOptions, run_option_setters};
use crate::model::{Model, Point};
use crate::trace::Trace;
use crate::{Error, ErrorKind, Result};

/// Fits a model by another method than MCMC, or returns `None` if MCMC applies.
type AlternativeMethod = fn(&Model, &McmcSettings, &RunOptions) -> Option<Result<Trace>>;

/// The builder of an MCMC run. Every setting has a default.
#[derive(Clone)]
#[must_use = "a sampler does nothing until it is run"]
pub struct Sampler {
    source: Arc<dyn ProblemSource>,
    alternative: Option<(Arc<Model>, AlternativeMethod)>,
    settings: McmcSettings,
    run_options: RunOptions,
}

impl Sampler {
    /// A sampler for `model`, whose [`run`](Self::run) tries `alternative` first.
    pub(crate) fn for_model(model: &Model, alternative: AlternativeMethod) -> Self {
        let model = Arc::new(model.clone());
        Self {
            alternative: Some((model.clone(), alternative)),
            ..Self::for_source(model)
        }
    }

    /// A sampler for a log density of your own. Each coordinate is initialized in (-2, 2), unless
    /// it is given an [`initial`](Self::initial) value.
    pub fn for_density(density: impl LogDensity) -> Self {
        Self::for_source(Arc::new(UserDensitySource(density)))
    }

    fn for_source(source: Arc<dyn ProblemSource>) -> Self {
        Self {
            source,
            alternative: None,
            settings: McmcSettings::default(),
            run_options: RunOptions::default(),
        }
    }

    /// The kernel for the continuous latents that are in no [`block`](Self::block).
    pub fn kernel(mut self, kernel: impl Into<Kernel>) -> Self {
        self.settings.kernel = kernel.into();
        self
    }

    /// Updates the latents `names` together, with `kernel`. One draw is a sweep over all blocks.
    pub fn block(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
        kernel: impl Into<Kernel>,
    ) -> Self {
        self.settings.blocks.push(BlockSettings {
            names: names.into_iter().map(Into::into).collect(),
            kernel: kernel.into(),
        });
        self
    }

    /// The number of chains. The default is 4.
    pub fn chains(self, chains: usize) -> Self {
        self.chain_numbers(0..chains)
    }

    /// Runs the chains with these numbers, as one job of several. [`Trace::concat`] joins the jobs'
    /// traces.
    pub fn chain_numbers(mut self, numbers: Range<usize>) -> Self {
        self.settings.chain_numbers = numbers;
        self
    }

    /// The number of warm-up iterations of each chain. By default, warm-up lasts until adaptation
    /// has converged.
    pub fn warmup(mut self, draws: usize) -> Self {
        self.settings.warmup_draw_count = Some(draws);
        self
    }

    /// The number of stored draws of each chain. The default is 1000.
    pub fn draws(mut self, draws: usize) -> Self {
        self.settings.draw_count = draws;
        self
    }

    /// Initializes every chain with these values of some latents. The others are dispersed over
    /// their priors.
    pub fn initial(mut self, values: Point) -> Self {
        self.settings.initial_values = values;
        self
    }

    /// Whether warm-up may reparameterize hierarchies and latent series. The default is `true`.
    ///
    /// With `false` the model is sampled as written, on the unconstrained space, as in Stan and PyMC.
    /// The posterior is the same either way.
    pub fn reparameterize(mut self, allow: bool) -> Self {
        self.settings.allows_reparameterization = allow;
        self
    }

    /// Whether the trace also holds the warm-up draws. The default is `false`.
    pub fn keep_warmup(mut self, keep: bool) -> Self {
        self.settings.keep_warmup = keep;
        self
    }

    /// Stores only every `step`th iteration, so each chain runs `step` times as many iterations as
    /// it has [`draws`](Self::draws).
    pub fn thin(mut self, step: usize) -> Self {
        self.settings.thinning_interval = step;
        self
    }

    /// Stores only the named variables or elements, such as `beta` or `z[0]`. By default, all are
    /// stored.
    pub fn store(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.stored_names = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// After the first [`draws`](Self::draws), continues until the diagnostics meet `target`. If
    /// they do not at its maximum number of draws, the trace has a warning.
    pub fn until(mut self, target: Target) -> Self {
        self.settings.target = Some(target);
        self
    }

    /// Saves the run to `path` periodically, and resumes from that file if it exists.
    ///
    /// A resumed run repeats warm-up, and then gives the same draws as an uninterrupted one. It may
    /// request more draws than the first did, and needs no seed. A file from another model, other
    /// data or other settings is an error.
    pub fn checkpoint(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.checkpoint_path = Some(path.into());
        self
    }

    /// The time between saves of the [`checkpoint`](Self::checkpoint). The default is 10 seconds.
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.settings.checkpoint_interval = interval;
        self
    }

    run_option_setters! {
        default_seed: "By default the seed is random, and the trace records it.",
        on_stop: "The trace then holds the draws so far, and is marked as partial.",
    }

    /// Runs warm-up and sampling. A model with a [`Simulator`](crate::dist::Simulator) is fitted by
    /// [`Abc`](crate::infer::Abc) instead, unless a kernel was chosen.
    ///
    /// # Errors
    /// If a setting is invalid, no initial point has a finite density, the posterior is improper,
    /// the checkpoint cannot be used, or the user's code panics. [`Error::partial_trace`] has any
    /// draws made before the failure.
    pub fn run(&self) -> Result<Trace> {
        if let Some((model, alternative)) = &self.alternative
            && let Some(result) = alternative(model, &self.settings, &self.run_options)
        {
            return result;
        }
        self.run_open().map(OpenRun::into_trace)
    }

    /// Like [`run`](Self::run), but keeps the chains, so that the run can be extended without
    /// another warm-up.
    ///
    /// # Errors
    /// Those of [`run`](Self::run).
    pub fn run_open(&self) -> Result<OpenRun> {
        let max_draw_count = self
            .settings
            .target
            .map_or(usize::MAX, |target| target.max_draw_count());
        let draw_count = self.settings.draw_count.min(max_draw_count);
        self.start_run(draw_count)?.sample(draw_count).map(OpenRun)
    }

    /// Runs, and passes each draw to `sink` on the calling thread: draw 0 of every chain, then draw
    /// 1, and so on.
    ///
    /// Memory does not grow with the run. The trace holds an evenly spaced sample of fewer than
    /// 2048 draws of each chain, for its summary and warnings.
    ///
    /// # Errors
    /// Those of [`run`](Self::run); if `sink` fails; or if [`until`](Self::until) is set.
    pub fn stream(&self, sink: impl FnMut(StreamedDraw) -> io::Result<()>) -> Result<Trace> {
        self.stream_to(&mut ClosureSink(sink))
    }

    /// Like [`stream`](Self::stream), but writes the columns of [`Trace::write_csv`] to `out`.
    ///
    /// # Errors
    /// Those of [`stream`](Self::stream).
    pub fn stream_csv(&self, out: impl Write) -> Result<Trace> {
        self.stream_to(&mut CsvSink::new(out))
    }

    fn stream_to(&self, sink: &mut dyn Sink) -> Result<Trace> {
        if self.settings.target.is_some() {
            let message = "`until` needs the draws, which a streamed run does not keep; use `store` or `thin`";
            return Err(Error::new(ErrorKind::Settings, message));
        }
        self.start_run(self.settings.draw_count.min(MAX_RETAINED_DRAW_COUNT))?
            .stream(sink)
    }

    fn start_run(&self, retained_draw_count: usize) -> Result<Run> {
        Run::start(
            &*self.source,
            &self.settings,
            &self.run_options,
            retained_draw_count,
        )
    }
}

/// A run that has completed or been stopped, and can be extended. [`Sampler::run_open`] returns it.
pub struct OpenRun(Run);

impl OpenRun {
    /// A copy of the draws so far.
    pub fn trace(&self) -> Trace {
        self.0.to_trace()
    }

    /// The draws, without copying them.
    pub fn into_trace(self) -> Trace {
        self.0.into_trace()
    }

    /// Adds `draws` draws to each chain: the same ones that a longer run would have made.
    ///
    /// # Errors
    /// Those of [`Sampler::run`], or if the run was stopped in warm-up.
    pub fn extend(self, draws: usize) -> Result<Self> {
        self.0.extend(draws).map(Self)
    }
}

impl fmt::Debug for OpenRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chain_count, draw_count) = self.0.shape();
        write!(f, "OpenRun of {chain_count} x {draw_count} draws")
    }
}
