//! Warnings and reports from sampled traces.

use priory::prelude::*;
use priory::trace::WarningKind;

use crate::common::warning_kinds;

#[test]
fn distant_modes_are_balanced_or_reported() {
    let model = model! { x ~ Normal(0, 5); y ~ Normal(square(x), 0.5) observed(25) }.unwrap();
    for seed in 0..20 {
        let trace = model.sampler().draws(300).seed(seed).run().unwrap();
        let balanced = (trace.probability(["x"], |[x]| x > 0.0).unwrap() - 0.5).abs() < 0.15;
        assert!(
            balanced
                || trace
                    .warnings()
                    .iter()
                    .any(|warning| warning.kind() == WarningKind::Unmixed),
            "seed {seed}"
        );
    }
}

#[test]
fn stuck_chains_warn() {
    let model = model! { x ~ Normal(0, 1) }.unwrap();
    let oversized_proposal = || Metropolis::with_sd(1e12);
    for kernel in [
        Kernel::from(oversized_proposal()),
        DelayedAcceptance::new(model.clone())
            .textbook(oversized_proposal())
            .into(),
    ] {
        let trace = model.sampler().kernel(kernel).seed(1).run().unwrap();
        assert!(
            warning_kinds(&trace).contains(&WarningKind::Stuck),
            "{}",
            trace.summary()
        );
    }
}

#[test]
fn streamed_csv_preserves_special_labels() {
    let kind = Labels::new(crate::SPECIAL_LABELS);
    let mut csv_bytes = Vec::new();
    let model = model! { node[kind] ~ Normal(0, 1) }.unwrap();
    model
        .sampler()
        .draws(5)
        .seed(1)
        .stream_csv(&mut csv_bytes)
        .unwrap();
    let mut reader = csv::Reader::from_reader(csv_bytes.as_slice());
    assert!(
        reader
            .headers()
            .unwrap()
            .iter()
            .skip(2)
            .eq(crate::SPECIAL_LABELS.map(|label| format!("node[{label}]")))
    );
    assert_eq!(reader.records().map(Result::unwrap).count(), 20);
}

#[test]
fn constant_elements_and_derived_quantities_do_not_warn() {
    let model = model! {
        l ~ LKJCholesky(3, 2);
        x ~ Normal(0, 1);
        certain := less(x, 100);
    };
    let trace = model.unwrap().sampler().seed(1).run().unwrap();
    assert_eq!(trace.warnings(), []);
}

#[cfg(feature = "plot")]
#[test]
fn html_report_includes_model_as_escaped_text() {
    let kind = Labels::new(crate::SPECIAL_LABELS);
    let y = [0.5; 8];
    let model =
        model! { node ~ Flat(); graph[kind] ~ Normal(node, 1); y ~ Normal(graph, 1) observed }
            .unwrap();
    let trace = model.sampler().draws(100).seed(7).run().unwrap();
    let trace = trace
        .with_predictive(&model.posterior_predictive(&trace).seed(1).run().unwrap())
        .unwrap();
    let page = trace.report().model(&model).to_html();
    let body = &page[page.find("<body>").unwrap()..page.find("</html>").unwrap()];
    let document = roxmltree::Document::parse(body).unwrap();
    let texts = Vec::from_iter(document.descendants().filter_map(|node| node.text()));
    assert!(texts.contains(&"graph[<script>&]") && texts.contains(&"Predictive check of y"));
    assert!(texts.iter().any(|text| text.contains("node ~ Flat()")));
    assert!(page.contains("<td>seed</td><td>7</td>"));
}
