//! The `model!` macro.

/// Defines a model. It is an expression of type [`Result<Model>`](crate::Model), which borrows the
/// data it names.
///
/// ```
/// use priory::prelude::*;
///
/// let x = [1.0, 2.0, 3.0];
/// let y = [2.1, 3.9, 6.2];
/// let model = model! {
///     a ~ Normal(0, 10);
///     b ~ Normal(0, 10);
///     sigma ~ HalfNormal(1);
///     y ~ Normal(a + b * x, sigma) observed
/// }?;
/// # Ok::<(), priory::Error>(())
/// ```
///
/// | Statement | Meaning |
/// | --- | --- |
/// | `mu ~ Normal(0, 1);` | A latent variable, in the shape of its arguments. |
/// | `w[n, k] ~ ..;` | A plate: the full shape. Each size is an integer, `Labels` or `Groups`. |
/// | `y ~ .. observed;` | Data from the Rust variable `y`. `observed(data)` takes any expression. |
/// | `theta := mu + tau * z;` | A derived quantity, stored in the trace. |
/// | `let m = a + b * x;` | A name for an expression, not stored. |
/// | `potential smooth = ..;` | A term added to the log likelihood. |
/// | `part a = effect(county);` | A sub-model: `effect(builder, county)`, with the prefix `a.`. |
///
/// Any name that the model does not declare is a Rust value in scope. `docs/language.md` is the
/// language reference.
#[macro_export]
macro_rules! model {
    ($($statements:tt)*) => {
        $crate::__private::model! { $crate $($statements)* }
    };
}
