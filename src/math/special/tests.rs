//! The special functions against mpmath, and at the edges of their domains.

use super::*;

const INFINITY: f64 = f64::INFINITY;

/// Returns the value of the function `name`, and the relative error that it is allowed.
fn evaluate(name: &str, args: &[f64]) -> (f64, f64) {
    match (name, args) {
        ("sigmoid", &[x]) => (sigmoid(x), 5e-16),
        ("ln_sigmoid", &[x]) => (ln_sigmoid(x), 5e-16),
        ("logit", &[p]) => (logit(p), 5e-16),
        ("ln_1m_exp", &[x]) => (ln_1m_exp(x), 5e-16),
        ("erfcx", &[x]) => (erfcx(x), 1e-15),
        ("normal_cdf", &[z]) => (normal_cdf(z), 1e-15),
        ("ln_normal_cdf", &[z]) => (ln_normal_cdf(z), 1e-15),
        ("normal_quantile", &[p]) => (normal_quantile(p), 1e-15),
        ("erf_inv", &[p]) => (erf_inv(p), 1e-15),
        ("owens_t", &[h, a]) => (owens_t(h, a), 2e-15),
        ("bessel_i0_scaled", &[x]) => (bessel_i0_scaled(x), 2e-15),
        ("bessel_ratio_complement", &[x]) => (bessel_ratio_complement(x), 2e-15),
        ("pochhammer", &[x, h]) => (pochhammer(x, h), 5e-15),
        ("ln_beta", &[a, b]) => (ln_beta(a, b), 5e-15),
        ("ln_gamma_cdf", &[a, x]) => (ln_gamma_cdf(a, x, x.ln()), 1e-14),
        ("ln_gamma_survival", &[a, x]) => (ln_gamma_survival(a, x, x.ln()), 1e-14),
        ("ln_beta_cdf", &[a, b, t]) => (ln_beta_cdf(a, b, t), 1e-14),
        ("gamma_quantile", &[a, p]) => (gamma_quantile(a, p), 1e-14),
        ("gamma_upper_quantile", &[a, q]) => (gamma_upper_quantile(a, q), 1e-14),
        ("beta_quantile", &[a, b, p]) => (beta_quantile(a, b, p), 1e-14),
        ("student_t_quantile", &[nu, p]) => (student_t_quantile(nu, p), 1e-14),
        _ => panic!("no function {name} of {} arguments", args.len()),
    }
}

/// Each line of the references has a function's name, its arguments, its value, and the condition
/// number by which the tolerance is multiplied, which is 1 for the elementary functions.
#[test]
fn values_match_mpmath() {
    let mut failures = Vec::new();
    for line in include_str!("references.txt").lines() {
        let (name, rest) = line.split_once(' ').unwrap();
        let values: Vec<f64> = rest.split(' ').map(|word| word.parse().unwrap()).collect();
        let [args @ .., expected, condition_number] = &values[..] else {
            panic!("too few values in {line}");
        };
        let (actual, tolerance) = evaluate(name, args);
        let error = (actual - expected).abs() / expected.abs().max(f64::MIN_POSITIVE);
        if error.is_nan() || error > tolerance * condition_number {
            failures.push(format!(
                "{line}: got {actual:e}, relative error {error:.1e}"
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn limits_are_exact() {
    assert_eq!([-INFINITY, INFINITY].map(erfcx), [INFINITY, 0.0]);
    assert_eq!([-INFINITY, INFINITY].map(normal_cdf), [0.0, 1.0]);
    assert_eq!(
        [0.0, 0.5, 1.0].map(normal_quantile),
        [-INFINITY, 0.0, INFINITY]
    );
    assert_eq!(
        [0.0, 0.5, 1.0].map(|p| student_t_quantile(3.0, p)),
        [-INFINITY, 0.0, INFINITY]
    );
    assert_eq!([0.0, 1.0].map(|p| gamma_quantile(2.0, p)), [0.0, INFINITY]);
    assert_eq!([0.0, 1.0].map(|p| beta_quantile(2.0, 3.0, p)), [0.0, 1.0]);
    assert_eq!(
        [0.0, INFINITY].map(|x| ln_gamma_cdf(2.0, x, x.ln())),
        [-INFINITY, 0.0]
    );
    assert_eq!([0.0, INFINITY].map(bessel_i0_scaled), [1.0, 0.0]);
    assert_eq!([0.0, INFINITY].map(bessel_ratio_complement), [1.0, 0.0]);
    assert_eq!(owens_t(0.0, INFINITY), 0.25);
}

#[test]
fn tails_are_complementary_probabilities_at_extreme_arguments() {
    let magnitudes = [
        1e-300, 1e-20, 1e-3, 0.9, 1.2, 99.0, 101.0, 1e6, 1e20, 1e300_f64,
    ];
    for a in magnitudes {
        for b in magnitudes {
            let mut pairs = vec![[ln_gamma_cdf(a, b, b.ln()), ln_gamma_survival(a, b, b.ln())]];
            for t in [-1e4, -700.0, -30.0, -1.0, 0.0, a.ln() - b.ln()] {
                pairs.push([ln_beta_cdf(a, b, t), ln_beta_cdf(b, a, -t)]);
            }
            for [lower, upper] in pairs {
                let total = lower.exp() + upper.exp();
                assert!(
                    (total - 1.0).abs() < 1e-13,
                    "a = {a}, b = {b}: {lower}, {upper}"
                );
            }
        }
    }
}

#[test]
fn nan_argument_gives_nan() {
    let mut previous_name = "";
    for line in include_str!("references.txt").lines() {
        let words: Vec<&str> = line.split(' ').collect();
        let name = words[0];
        if name != std::mem::replace(&mut previous_name, name) {
            let arity = words.len() - 3;
            for index in 0..arity {
                let mut args = vec![0.3; arity];
                args[index] = f64::NAN;
                assert!(evaluate(name, &args).0.is_nan(), "{name}{args:?}");
            }
        }
    }
}
