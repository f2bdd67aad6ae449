//! Pins the message and the span of each compile error in a model.
//!
//! After a deliberate change, regenerate the expected output, and review its diff:
//! `TRYBUILD=overwrite cargo test -p priory-macros --test compile_fail`.

#[test]
fn invalid_models_report_errors_at_the_offending_tokens() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
