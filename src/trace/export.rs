//! CSV output of draws.

use std::fmt::Write as _;
use std::io::{self, Write};

use super::{RoundTripFloat, Table, Trace, format_csv_header};
use crate::Result;

/// The capacity of the output buffer. A heuristic: enough to amortize the cost of a system call.
const BUFFER_BYTES: usize = 1 << 16;

impl Trace {
    /// Writes the header `chain,draw,mu,beta[0],..` and one line for each draw. Every value
    /// round-trips exactly.
    ///
    /// # Errors
    ///
    /// Returns an error if writing to `out` fails.
    pub fn write_csv(&self, out: impl Write) -> Result<()> {
        self.table().write_csv(out)
    }
}

impl Table {
    /// Writes the header `chain,draw,mu,beta[0],..` and one line for each draw. Every value
    /// round-trips exactly.
    ///
    /// # Errors
    ///
    /// Returns an error if writing to `out` fails.
    pub fn write_csv(&self, out: impl Write) -> Result<()> {
        let mut out = io::BufWriter::with_capacity(BUFFER_BYTES, out);
        out.write_all(format_csv_header(&self.names()).as_bytes())?;
        let mut line = String::new();
        for (chain_index, chain_number) in self.chain_numbers().iter().enumerate() {
            for draw_index in 0..self.shape().1 {
                line.clear();
                write!(line, "{chain_number},{draw_index}")
                    .expect("writing to a String cannot fail");
                for &value in self.row(chain_index, draw_index) {
                    write!(line, ",{}", RoundTripFloat(value))
                        .expect("writing to a String cannot fail");
                }
                writeln!(out, "{line}")?;
            }
        }
        Ok(out.flush()?)
    }
}
