//! The model as a graph and as text.

use priory::prelude::*;
use priory::{ErrorKind, Result};

fn parse_edges(dot: &str) -> Vec<String> {
    dot.lines()
        .filter(|line| line.contains(" -> "))
        .map(|line| line.trim().replace('"', ""))
        .collect()
}

#[test]
fn graph_has_one_edge_per_direct_dependency() -> Result<()> {
    let county = Groups::new(["a", "b", "a"]);
    let y = [1, 2, 3];
    let model = model! {
        node ~ Flat();
        graph ~ HalfNormal(1);
        z[county] ~ Normal(0, 1);
        let scaled = graph * z;
        a := node + scaled + node;
        y ~ Normal(a[county], 1) observed;
        potential p = sum(y * graph);
    }?;
    let dot = model.to_dot();
    assert_eq!(
        parse_edges(&dot),
        [
            "node -> a",
            "graph -> a",
            "z -> a",
            "a -> y",
            "graph -> p",
            "y -> p"
        ]
    );
    for fragment in [
        r#""node" [label="node\n~\nFlat" shape=ellipse]"#,
        r#""a" [label="a\n~\nDeterministic" shape=box]"#,
        r#""y" [label="y\n~\nNormal" shape=ellipse style=filled]"#,
        r#"label="county (2)""#,
    ] {
        assert!(dot.contains(fragment), "{fragment} is not in {dot}");
    }
    Ok(())
}

#[test]
fn graph_escapes_special_characters_in_names() -> Result<()> {
    let names = [
        "a:b",
        "say \"x\"",
        "back\\N\\",
        "<b>&amp;",
        "σ/μ, ν",
        "two\nlines",
        "bell\u{7}",
    ];
    let mut builder = Model::builder();
    let mut previous = Expr::from(0);
    for name in names {
        previous = builder.latent_over(
            name,
            Labels::new(["<"]).named("\"axis\\"),
            Normal(previous, 1),
        );
    }
    let model = builder.build()?;
    assert_eq!(parse_edges(&model.to_dot()).len(), names.len() - 1);
    let svg = match model.to_svg() {
        Ok(svg) => svg,
        // Graphviz is optional, so that the tests need only cargo.
        Err(error) => {
            assert!(
                error.kind() == ErrorKind::Io && error.message().contains("install Graphviz"),
                "{error}"
            );
            return Ok(());
        }
    };
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    let document = roxmltree::Document::parse_with_options(&svg, options).unwrap();
    let rendered_texts = Vec::from_iter(
        document
            .descendants()
            .filter(|node| node.has_tag_name("text"))
            .filter_map(|node| node.text()),
    );
    for text in names[..5]
        .iter()
        .chain(&["two", "lines", "bell\\u{7}", "\"axis\\ (1)"])
    {
        assert!(
            rendered_texts.contains(text),
            "{text} is not among {rendered_texts:?}"
        );
    }
    assert_eq!(
        document
            .descendants()
            .filter(|node| node.attribute("class") == Some("edge"))
            .count(),
        names.len() - 1
    );
    Ok(())
}

#[test]
fn model_display_lists_statements() -> Result<()> {
    let x = [1, 2, 3, 4, 5];
    let y = [1, 2, 3, 4, 5];
    let model = model! {
        b[2] ~ Normal(0,10); // Wide.
        let m = b[0] + b[1]*x;
        y ~ Normal(m, 1/2)
            observed
    }?;
    assert_eq!(
        model.to_string(),
        "b[2] ~ Normal(0, 10)\nlet m = b[0] + b[1] * x\ny ~ Normal(m, 1 / 2) observed"
    );
    let mut builder = Model::builder();
    let b = builder.latent("b", Normal(0, 10));
    let m = builder.derived("m", b * x);
    builder.observed("y", Normal(m, x), y);
    let expected = "b ~ Normal(mu = 0, sigma = 10)\nm := f(b)\n\
                    y[5] ~ Normal(mu = m, sigma = data[5]) observed";
    assert_eq!(builder.build()?.to_string(), expected);
    Ok(())
}
