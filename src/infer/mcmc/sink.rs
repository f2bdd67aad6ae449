//! Streaming draws to a sink, so that memory does not grow with the length of a run.

use std::io::{self, Write};

use super::draws::DrawLayout;
use super::statistics::PendingDivergence;
use crate::trace::{self, RoundTripFloat, format_csv_header};
use crate::{Error, ErrorKind, Result};

/// A streamed run retains fewer draws of each chain than this, for its diagnostics. When it reaches
/// this count it drops every other draw, which leaves about as many as a default run has.
pub(super) const MAX_RETAINED_DRAW_COUNT: usize = 2048;
const CSV_BUFFER_SIZE: usize = 1 << 16;

/// One draw of one chain, as passed to [`Sampler::stream`](super::Sampler::stream).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StreamedDraw<'a> {
    /// The chain's number.
    pub chain: usize,
    /// The draw's index within its chain, from 0.
    pub draw: usize,
    /// The value of each stored element.
    pub values: &'a [f64],
    /// The name of each value, as in a trace: `mu`, `beta[0]`.
    pub names: &'a [String],
    /// The sampler's statistics at this draw.
    pub statistics: &'a [f64],
    /// The name of each statistic: `lp`, `diverging`, ..
    pub statistic_names: &'a [String],
}

pub(super) trait Sink {
    fn write_draw(&mut self, draw: StreamedDraw) -> io::Result<()>;

    /// Called after each batch of draws.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct ClosureSink<F>(pub F);

impl<F: FnMut(StreamedDraw) -> io::Result<()>> Sink for ClosureSink<F> {
    fn write_draw(&mut self, draw: StreamedDraw) -> io::Result<()> {
        self.0(draw)
    }
}

pub(super) struct CsvSink<W: Write> {
    writer: io::BufWriter<W>,
    has_header: bool,
}

impl<W: Write> CsvSink<W> {
    pub(super) fn new(writer: W) -> Self {
        Self {
            writer: io::BufWriter::with_capacity(CSV_BUFFER_SIZE, writer),
            has_header: false,
        }
    }
}

impl<W: Write> Sink for CsvSink<W> {
    fn write_draw(&mut self, draw: StreamedDraw) -> io::Result<()> {
        if !self.has_header {
            self.has_header = true;
            self.writer
                .write_all(format_csv_header(draw.names).as_bytes())?;
        }
        write!(self.writer, "{},{}", draw.chain, draw.draw)?;
        for &value in draw.values {
            write!(self.writer, ",{}", RoundTripFloat(value))?;
        }
        writeln!(self.writer)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// The evenly spaced draws that one chain retains.
#[derive(Default)]
struct RetainedChain {
    output: trace::ChainOutput,
    pending_divergence: PendingDivergence,
}

impl RetainedChain {
    fn add_draw(
        &mut self,
        layout: &DrawLayout,
        (values, statistics): (&[f64], &[f64]),
        is_kept: bool,
    ) {
        if !is_kept {
            return self
                .pending_divergence
                .record_dropped(&layout.statistics, statistics);
        }
        let row_offset = self.output.statistics.len();
        self.output.draws.extend(values);
        self.output.statistics.extend(statistics);
        self.pending_divergence.apply_to_kept(
            &layout.statistics,
            &mut self.output.statistics[row_offset..],
        );
    }

    /// Keeps the second of each pair of draws.
    fn decimate(&mut self, layout: &DrawLayout) {
        let original = std::mem::take(&mut self.output);
        for row in 0..layout.count_rows(&original) {
            self.add_draw(
                layout,
                layout.get_rows(&original, row..row + 1),
                row % 2 == 1,
            );
        }
    }
}

/// Writes draws to a sink, and retains an evenly spaced sample of them.
pub(super) struct DrawStreamer<'a> {
    sink: &'a mut dyn Sink,
    names: Vec<String>,
    retained: Vec<RetainedChain>,
    thinning_interval: usize,
    /// The number of draws of each chain that have been written.
    written_count: usize,
}

impl<'a> DrawStreamer<'a> {
    pub(super) fn new(sink: &'a mut dyn Sink, names: Vec<String>, chain_count: usize) -> Self {
        Self {
            sink,
            names,
            retained: (0..chain_count).map(|_| RetainedChain::default()).collect(),
            thinning_interval: 1,
            written_count: 0,
        }
    }

    /// Moves the first `draw_count` draws of each of `outputs` to the sink.
    pub(super) fn drain(
        &mut self,
        outputs: &mut [&mut trace::ChainOutput],
        layout: &DrawLayout,
        draw_count: usize,
    ) -> Result<()> {
        for row in 0..draw_count {
            let is_kept = (self.written_count + 1).is_multiple_of(self.thinning_interval);
            for (output, retained) in outputs.iter().zip(&mut self.retained) {
                let (values, statistics) = layout.get_rows(output, row..row + 1);
                let draw = StreamedDraw {
                    chain: output.number,
                    draw: self.written_count,
                    values,
                    names: &self.names,
                    statistics,
                    statistic_names: &layout.statistics.names,
                };
                self.sink.write_draw(draw).map_err(sink_error)?;
                retained.add_draw(layout, (values, statistics), is_kept);
            }
            self.written_count += 1;
            if self.written_count / self.thinning_interval == MAX_RETAINED_DRAW_COUNT {
                self.thinning_interval *= 2;
                for retained in &mut self.retained {
                    retained.decimate(layout);
                }
            }
        }
        for output in outputs {
            layout.remove_first_rows(output, draw_count);
        }
        self.sink.flush().map_err(sink_error)
    }

    /// A note that the retained draws are a sample, if they are.
    pub(super) fn describe_thinning(&self) -> Option<String> {
        let Self {
            thinning_interval,
            written_count,
            ..
        } = self;
        (*thinning_interval > 1).then(|| format!("This is one draw in {thinning_interval} of the {written_count} that each chain streamed."))
    }

    /// The retained draws of each chain.
    pub(super) fn into_retained(self) -> impl Iterator<Item = trace::ChainOutput> + use<> {
        self.retained.into_iter().map(|retained| retained.output)
    }
}

fn sink_error(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Io,
        format!("the sink could not write a draw: {error}"),
    )
    .with_source(error)
}
