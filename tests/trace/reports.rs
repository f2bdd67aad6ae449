//! Summary tables: columns, precision, undefined diagnostics and escaping.

use priory::expr::Labels;
use priory::stats::{self, Interval, Undefined};
use priory::trace::WarningKind;
use priory::{ErrorKind, Trace};

use crate::common::{assert_close_labeled, warning_kinds};
use crate::{SPECIAL_LABELS, map_draws, normal_draws, scalar_trace};

type Diagnostic = fn(&[Vec<f64>]) -> priory::Result<f64>;

/// The diagnostics that are invariant to scale.
const DIAGNOSTICS: [Diagnostic; 7] = [
    stats::r_hat,
    stats::r_hat_classic,
    stats::ess_bulk,
    stats::ess_tail,
    stats::ess_mean,
    |chains| stats::ess_quantile(chains, 0.3),
    |chains| Ok(stats::autocorrelation_combined(chains, 1)?[1]),
];

fn summary_cells(trace: &Trace, line_index: usize) -> Vec<String> {
    trace
        .summary()
        .to_string()
        .lines()
        .nth(line_index)
        .unwrap()
        .split_whitespace()
        .map(String::from)
        .collect()
}

#[test]
fn summary_columns_match_pymc() {
    let trace = scalar_trace(&normal_draws(1, 4, 100));
    assert_eq!(
        summary_cells(&trace, 0).join(" "),
        "mean sd hdi_3% hdi_97% mcse_mean mcse_sd ess_bulk ess_tail r_hat"
    );
    assert!(
        trace
            .summary_with(Interval::EqualTailed(0.89))
            .unwrap()
            .to_csv()
            .starts_with("name,mean,sd,eti_5.5%,eti_94.5%,")
    );
    assert_eq!(
        trace.summary_with(Interval::Hdi(94.0)).unwrap_err().kind(),
        ErrorKind::Settings
    );
}

#[test]
fn constant_draws_have_undefined_diagnostics() {
    let sevens = vec![vec![7.0; 1000]; 4];
    let trace = scalar_trace(&sevens);
    let row = trace.summary().row("x").unwrap();
    assert_eq!(
        (row.mean, row.sd, row.undefined),
        (7.0, 0.0, Some(Undefined::Constant))
    );
    assert_eq!(summary_cells(&trace, 1)[..5], ["x", "7", "0", "7", "7"]);
    assert_eq!(summary_cells(&trace, 1)[5..], ["undefined"; 5]);
    assert!(
        trace
            .summary()
            .to_string()
            .contains("undefined for `x`: every draw is the same")
    );
    assert_eq!(warning_kinds(&trace), [WarningKind::Stuck]);
    for diagnostic in DIAGNOSTICS {
        assert!(
            diagnostic(&sevens)
                .unwrap_err()
                .message()
                .contains("every draw is the same")
        );
    }
    let summary = trace.summary();
    assert!(
        [summary.to_markdown(), summary.to_html()]
            .iter()
            .all(|text| text.contains("every draw is the same"))
    );
    assert!(!summary.to_csv().contains("4000"));
}

#[test]
fn chains_stuck_at_different_values_warn() {
    let trace = scalar_trace(&map_draws(&normal_draws(2, 4, 1000), |chain, _| {
        chain as f64
    }));
    assert_eq!(
        warning_kinds(&trace),
        [
            WarningKind::Stuck,
            WarningKind::Unmixed,
            WarningKind::LowEss
        ]
    );
}

#[test]
fn diagnostics_are_invariant_to_scale() {
    let draws = normal_draws(3, 4, 1001);
    let unscaled = scalar_trace(&draws).summary().row("x").unwrap();
    for scale in [1e-20, 1e-200, 1e200] {
        let scaled = map_draws(&draws, |_, x| x * scale);
        for diagnostic in DIAGNOSTICS {
            assert_close_labeled(
                diagnostic(&scaled).unwrap(),
                diagnostic(&draws).unwrap(),
                1e-12,
                "standalone diagnostic",
            );
        }
        assert_close_labeled(
            stats::bfmi(&scaled[0]),
            stats::bfmi(&draws[0]),
            1e-12,
            "E-BFMI",
        );
        assert_eq!(warning_kinds(&scalar_trace(&scaled)), []);
        let row = scalar_trace(&scaled).summary().row("x").unwrap();
        assert_close_labeled(row.r_hat, unscaled.r_hat, 1e-12, "R-hat");
        assert_close_labeled(row.ess_bulk, unscaled.ess_bulk, 1e-12, "bulk ESS");
        assert_close_labeled(row.ess_tail, unscaled.ess_tail, 1e-12, "tail ESS");
        assert_close_labeled(
            row.mcse_mean / scale,
            unscaled.mcse_mean,
            1e-12,
            "MCSE of the mean",
        );
        assert_close_labeled(
            row.mcse_sd / scale,
            unscaled.mcse_sd,
            1e-12,
            "MCSE of the sd",
        );
    }
}

#[test]
fn printed_digits_resolve_mcse_and_csv_is_exact() {
    for (mean, sd) in [
        (3.2e-7, 4e-8),
        (48_310_000.0, 2000.0),
        (1.0, 1e-11),
        (-5e30, 1e28),
        (0.0, 1.0),
    ] {
        let trace = scalar_trace(&map_draws(&normal_draws(4, 4, 1000), |_, x| mean + sd * x));
        let row = trace.summary().row("x").unwrap();
        let cells = summary_cells(&trace, 1);
        for (cell, exact) in
            cells[1..]
                .iter()
                .zip([row.mean, row.sd, row.lower, row.upper, row.mcse_mean])
        {
            assert!(
                (cell.parse::<f64>().unwrap() - exact).abs() <= 0.5 * row.mcse_mean,
                "{cell} for {exact}"
            );
            assert!(cell.len() <= 16, "{cell}");
        }
        for table in [trace.summary().to_markdown(), trace.summary().to_html()] {
            assert!(
                cells[1..6].iter().all(|cell| table.contains(cell)),
                "{table}"
            );
        }
        let csv = trace.summary().to_csv();
        assert_eq!(
            csv.lines()
                .nth(1)
                .unwrap()
                .split(',')
                .nth(1)
                .unwrap()
                .parse(),
            Ok(row.mean)
        );
    }
}

#[test]
fn csv_round_trips_labels_and_values() {
    let mut draws = normal_draws(5, 2, 8 * 5);
    draws[1][..6].copy_from_slice(&[f64::MAX, 5e-324, -0.0, 1e22, f64::INFINITY, 0.1 + 0.2]);
    let trace = Trace::builder()
        .labelled("node", &Labels::new(SPECIAL_LABELS), &draws)
        .build()
        .unwrap();
    let mut csv_bytes = Vec::new();
    trace.write_csv(&mut csv_bytes).unwrap();
    let mut reader = csv::Reader::from_reader(csv_bytes.as_slice());
    let names = SPECIAL_LABELS.map(|label| format!("node[{label}]"));
    assert_eq!(
        Vec::from_iter(reader.headers().unwrap()),
        [&["chain".into(), "draw".into()], &names[..]].concat()
    );
    let records = Vec::from_iter(reader.records().map(Result::unwrap));
    assert_eq!((&records[6][0], &records[6][1]), ("1", "1"));
    let parsed_bits = records
        .iter()
        .flat_map(|record| record.iter().skip(2))
        .map(|cell| cell.parse::<f64>().unwrap().to_bits());
    assert!(parsed_bits.eq(draws.concat().into_iter().map(f64::to_bits)));

    let summary = trace.summary().to_csv();
    let row_names = csv::Reader::from_reader(summary.as_bytes())
        .into_records()
        .map(|record| record.unwrap()[0].to_owned());
    assert_eq!(Vec::from_iter(row_names), names);
}

#[test]
fn printed_tables_escape_special_labels() {
    let trace = Trace::builder()
        .labelled(
            "graph",
            &Labels::new(SPECIAL_LABELS),
            &normal_draws(6, 4, 8000),
        )
        .build()
        .unwrap();
    let summary = trace.summary();
    assert_eq!(summary.to_string().lines().count(), 9);
    let count_separators = |line: &str| {
        line.replace("\\\\", "")
            .replace("\\|", "")
            .matches('|')
            .count()
    };
    assert_eq!(
        Vec::from_iter(summary.to_markdown().lines().map(count_separators)),
        [11; 10]
    );
    let html = summary.to_html();
    let page = roxmltree::Document::parse(&html).unwrap();
    assert!(
        page.descendants()
            .any(|node| node.text() == Some("graph[<script>&]"))
    );
}

#[test]
fn diagnostic_functions_reject_invalid_input() {
    let error_kind = |result: priory::Result<f64>| result.unwrap_err().kind();
    assert_eq!(
        error_kind(stats::r_hat(&[vec![0.5; 10], vec![0.5; 9]])),
        ErrorKind::Shape
    );
    assert_eq!(error_kind(stats::r_hat(&[[0.0; 4]; 0])), ErrorKind::Shape);
    assert_eq!(
        error_kind(stats::ess_tail(&[[1.0, 2.0, f64::NAN, 3.0, 4.0]])),
        ErrorKind::Data
    );
    assert_eq!(
        error_kind(stats::ess_bulk(&[[1.0, 2.0, 3.0]])),
        ErrorKind::Data
    );
    assert_eq!(error_kind(stats::quantile(&[], 0.5)), ErrorKind::Data);
    assert_eq!(
        error_kind(stats::quantile(&[1.0], 1.5)),
        ErrorKind::Settings
    );
}
