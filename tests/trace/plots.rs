//! Plots are well formed and small, note what they omit, and draw each value at the correct
//! position.

use priory::dist::{Beta, Flat, Normal, Poisson};
use priory::expr::{Labels, Shape};
use priory::plot::{self, Figure};
use priory::trace::{Group, Variable, VariableKind};
use priory::{ErrorKind, Trace};

use crate::common::assert_close_labeled;
use crate::{Chains, SPECIAL_LABELS, map_draws, normal_draws, scalar_trace};

/// Builds a trace with the vector `node` and every group that the plots need. `transform` is
/// applied to standard normal draws.
fn complete_trace(
    labels: &Labels,
    (chain_count, draw_count): (usize, usize),
    transform: impl Fn(usize, f64) -> f64,
) -> Trace {
    let size = labels.as_slice().len();
    let predicted = Variable::new("y", Shape::new(&[5]), VariableKind::Predicted);
    Trace::builder()
        .labelled(
            "node",
            labels,
            &map_draws(&normal_draws(1, chain_count, draw_count * size), &transform),
        )
        .statistic("energy", &normal_draws(2, chain_count, draw_count))
        .statistic(
            "diverging",
            &map_draws(&normal_draws(3, chain_count, draw_count), |_, x| {
                f64::from(x > 2.0)
            }),
        )
        .variable(
            Group::PosteriorPredictive,
            predicted,
            &map_draws(&normal_draws(4, chain_count, draw_count * 5), &transform),
        )
        .observed("y", &[0.0, 1.0, f64::NAN, 1.0, 2.0])
        .build()
        .unwrap()
}

fn render_all_plots(trace: &Trace) -> Vec<Figure> {
    let plots = trace.plot();
    let names = trace.names();
    let x = [3.0, 1.0, 2.0, 5.0, 4.0];
    let figures = [
        plots.trace(),
        plots.clone().combined().trace(),
        plots.rank(),
        plots.autocorrelation(),
        plots.clone().combined().autocorrelation(),
        plots
            .clone()
            .reference("node", 0.0)
            .overlay("node", Normal(0.0, 1.0))
            .posterior(),
        plots.clone().histogram().posterior(),
        plots.forest(),
        plots.pairs(),
        plots.path(&names[0], &names[1], 0, 50),
        plots.energy(),
        plots.predictive_check("y"),
        plots.band(&x, "y", Some((&x, &x))),
        plot::densities(&[("one", trace), ("<two>", trace)], &[]),
    ];
    figures.into_iter().map(Result::unwrap).collect()
}

fn extract_texts(figure: &Figure) -> Vec<String> {
    let svg = figure.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let paths = document
        .descendants()
        .filter_map(|node| node.attribute("d"));
    assert!(
        paths
            .flat_map(str::bytes)
            .all(|byte| b"Mlh-0123456789 ".contains(&byte))
    );
    document
        .descendants()
        .filter(|node| node.has_tag_name("text"))
        .filter_map(|node| node.text())
        .map(String::from)
        .collect()
}

/// Returns the vertices of each polyline with stroke `color`, in tenths of a pixel.
fn extract_polylines(figure: &Figure, color: &str) -> Vec<Vec<(f64, f64)>> {
    let svg = figure.to_svg();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let paths = document
        .descendants()
        .filter(|node| node.attribute("stroke") == Some(color));
    let points = |path: &str| {
        let steps = path[1..]
            .split('l')
            .map(|step| step.split_once(' ').unwrap());
        let accumulate = |position: &mut (f64, f64), (x, y): (&str, &str)| {
            *position = (
                position.0 + x.parse::<f64>().unwrap(),
                position.1 + y.parse::<f64>().unwrap(),
            );
            Some(*position)
        };
        steps.scan((0.0, 0.0), accumulate).collect()
    };
    paths
        .map(|node| points(node.attribute("d").unwrap()))
        .collect()
}

#[test]
fn special_labels_are_escaped() {
    let trace = complete_trace(&Labels::new(SPECIAL_LABELS), (2, 60), |_, x| x);
    for figure in render_all_plots(&trace).iter() {
        assert!(!extract_texts(figure).is_empty());
    }
    let texts = extract_texts(&trace.plot().forest().unwrap());
    assert!(
        SPECIAL_LABELS
            .iter()
            .all(|label| texts.contains(&format!("node[{}]", label.replace('\n', "\\n")))),
        "{texts:?}"
    );

    let page = trace.report().title("<script>").to_html();
    assert!(!page.contains("<script") && page.contains("node[&lt;script&gt;&amp;]"));
    for fragment in [
        "Warning:",
        "hdi_97%",
        "<h2>Trace",
        "<h2>Pairs",
        "<h2>Energy",
        "<h2>Predictive check of y",
        "<h2>Settings",
    ] {
        assert!(page.contains(fragment), "{fragment}");
    }
}

#[test]
fn axis_ticks_resolve_the_posterior_sd() {
    for (mean, sd) in [(3.2e-7, 4e-8), (48_310_000.0, 2000.0)] {
        let trace = scalar_trace(&map_draws(&normal_draws(4, 4, 1000), |_, x| mean + sd * x));
        for figure in [
            trace.plot().posterior(),
            trace.plot().forest(),
            trace.plot().trace(),
        ] {
            let texts = extract_texts(&figure.unwrap());
            let is_near_mean = |text: &&String| {
                text.replace('−', "-")
                    .parse()
                    .is_ok_and(|number: f64| (number - mean).abs() < 5.0 * sd)
            };
            assert!(
                std::collections::HashSet::<_>::from_iter(texts.iter().filter(is_near_mean)).len()
                    >= 2,
                "{texts:?}"
            );
        }
    }
}

#[test]
fn degenerate_draws_give_valid_plots() {
    let transforms: [fn(usize, f64) -> f64; 8] = [
        |_, _| 7.0,
        |_, _| f64::NAN,
        |chain, _| chain as f64,
        |_, x| x.ln(),
        |_, x| 1e-200 * x,
        |_, x| (400.0 * x).exp(),
        |_, x| (1e7 * x).round(),
        |_, x| 1.0 + x * f64::EPSILON,
    ];
    for transform in transforms {
        for shape in [(1, 1), (9, 30)] {
            for figure in
                render_all_plots(&complete_trace(&Labels::new(["a", "b"]), shape, transform)).iter()
            {
                drop(extract_texts(figure));
            }
        }
    }
    assert_eq!(
        scalar_trace(&vec![vec![]])
            .plot()
            .trace()
            .unwrap_err()
            .kind(),
        ErrorKind::Data
    );
}

#[test]
fn large_traces_give_small_files_with_omission_notes() {
    let wide = complete_trace(&Labels::new(0..1000), (4, 100), |_, x| x);
    let long = complete_trace(&Labels::new(0..2), (4, 25_000), |_, x| x);
    for figure in render_all_plots(&wide)
        .iter()
        .chain(&render_all_plots(&long))
    {
        assert!(figure.to_svg().len() < 300_000, "{figure:?}");
    }
    assert!(wide.report().to_html().len() < 1_000_000);
    let figure = wide.plot().posterior().unwrap();
    assert!(
        figure.notes()[0].starts_with("Showing 12 of 1000")
            && extract_texts(&figure).contains(&figure.notes()[0])
    );
    assert!(
        long.plot()
            .pairs()
            .unwrap()
            .notes()
            .iter()
            .any(|note| note.contains("4000 of the 100000 draws"))
    );
}

#[test]
fn decimated_trace_plot_keeps_single_outlier() {
    let mut draws: Chains = normal_draws(5, 1, 50_000);
    draws[0][31_337] = 1000.0;
    let line = extract_polylines(&scalar_trace(&draws).plot().trace().unwrap(), "#0072b2")
        .pop()
        .unwrap();
    let outlier = line.iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    assert_close_labeled(
        (outlier.0 - line[0].0) / (line[line.len() - 1].0 - line[0].0),
        31_337.0 / 50_000.0,
        0.005,
        "position",
    );
}

#[test]
fn density_estimate_is_unbiased_at_boundary() {
    let draws = map_draws(&normal_draws(6, 4, 25_000), |_, x| x.abs());
    let figure = scalar_trace(&draws)
        .plot()
        .overlay("x", priory::dist::HalfNormal(1.0))
        .posterior()
        .unwrap();
    let actual = extract_polylines(&figure, "#0072b2").pop().unwrap();
    let expected = extract_polylines(&figure, "#e69f00").pop().unwrap();
    let height = expected[expected.len() - 1].1 - expected[0].1;
    for (x, y) in actual {
        let nearest = expected
            .iter()
            .min_by(|a, b| (a.0 - x).abs().total_cmp(&(b.0 - x).abs()))
            .unwrap();
        // Without boundary reflection the estimate would be half the true density at the bound.
        assert!(
            (nearest.0 - x).abs() < 20.0 && (nearest.1 - y).abs() < 0.04 * height,
            "{x} {y} against {nearest:?}"
        );
    }
}

#[test]
fn png_contains_marks_and_text() {
    let file = Beta(5.0, 2.0).plot().unwrap().to_png();
    let mut reader = png::Decoder::new(std::io::Cursor::new(file))
        .read_info()
        .unwrap();
    let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut bytes).unwrap().width as usize;
    let pixels = bytes.as_chunks::<4>().0;
    assert!(
        pixels
            .iter()
            .filter(|&&pixel| pixel == [0, 114, 178, 255])
            .count()
            > 500
    );
    // Only the title is this near the top.
    assert!(
        pixels[..36 * width]
            .iter()
            .filter(|pixel| pixel[2] < 100)
            .count()
            > 100
    );
}

#[test]
fn invalid_plot_requests_are_errors() {
    let trace = scalar_trace(&normal_draws(7, 2, 20));
    let error_kind = |figure: priory::Result<Figure>| figure.unwrap_err().kind();
    assert_eq!(
        error_kind(trace.plot().variables(["z"]).rank()),
        ErrorKind::Name
    );
    assert_eq!(
        error_kind(trace.plot().reference("z", 0.0).posterior()),
        ErrorKind::Name
    );
    assert_eq!(error_kind(trace.plot().limit(0).forest()), ErrorKind::Limit);
    assert_eq!(error_kind(trace.plot().energy()), ErrorKind::Unsupported);
    assert_eq!(error_kind(trace.plot().pairs()), ErrorKind::Settings);
    assert_eq!(
        error_kind(trace.plot().band(&[1.0, 2.0], "x", None)),
        ErrorKind::Shape
    );
    assert_eq!(error_kind(Flat().plot()), ErrorKind::Unsupported);
    assert_eq!(error_kind(Normal(0.0, -1.0).plot()), ErrorKind::Parameter);
    assert_eq!(
        Poisson(3.0)
            .plot()
            .unwrap()
            .save("mass.jpg")
            .unwrap_err()
            .kind(),
        ErrorKind::Settings
    );
}
