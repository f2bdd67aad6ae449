//! The arithmetic operators on `Expr`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Expr;
use crate::ir::Func;

macro_rules! impl_operator {
    ($name:ident, $method:ident) => {
        impl_operator!(@ $name, $method, Expr, T, T: Into<Expr>);
        impl_operator!(@ $name, $method, &Expr, T, T: Into<Expr>);
        impl_operator!(@ $name, $method, f64, Expr,);
        impl_operator!(@ $name, $method, f64, &Expr,);
    };
    (@ $name:ident, $method:ident, $left:ty, $right:ty, $($generics:tt)*) => {
        impl<$($generics)*> $name<$right> for $left {
            type Output = Expr;

            #[track_caller]
            fn $method(self, right: $right) -> Expr {
                Expr::map(Func::$name, &[&self.into(), &right.into()])
            }
        }
    };
}

impl_operator!(Add, add);
impl_operator!(Sub, sub);
impl_operator!(Mul, mul);
impl_operator!(Div, div);

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Expr::map(Func::Neg, &[self])
    }
}

impl Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        -&self
    }
}
