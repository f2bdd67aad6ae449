//! Every supported Rust container converts to the same values.

use std::sync::Arc;

use nalgebra::{DMatrix, DVector, Matrix2x3, RowDVector};
use priory::ErrorKind;
use priory::prelude::*;

use crate::{assert_nearly_equal, assert_values};

#[test]
fn vectors_and_matrices_convert_in_row_major_order() {
    let shared: Arc<[u8]> = Arc::new([1, 0, 1]);
    let vectors: [Expr; 7] = [
        [1i64, 0, 1].into(),
        vec![true, false, true].into(),
        (&[1f32, 0.0, 1.0][..]).into(),
        shared.into(),
        Some(&vec![Some(1u128), Some(0), Some(1)]).into(),
        DVector::from_vec(vec![1.0, 0.0, 1.0]).into(),
        RowDVector::from_vec(vec![1.0, 0.0, 1.0]).into(),
    ];
    for vector in vectors {
        assert_values(vector, &[3], &[1.0, 0.0, 1.0]);
    }
    let rows = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let matrices: [Expr; 5] = [
        [[1, 2, 3], [4, 5, 6]].into(),
        vec![vec![1, 2, 3], vec![4, 5, 6]].into(),
        [&rows[..3], &rows[3..]].into(),
        Matrix2x3::from_row_slice(&rows).into(),
        DMatrix::from_row_slice(2, 3, &rows).columns(0, 3).into(),
    ];
    for matrix in matrices {
        assert_values(matrix, &[2, 3], &rows);
    }
    assert_values(DMatrix::from_element(3, 1, 1.0).into(), &[3, 1], &[1.0; 3]);
    assert_values(Vec::<[f64; 4]>::new().into(), &[0, 4], &[]);
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_converts_in_logical_order_without_prelude_conflicts() {
    use ndarray::prelude::*;
    let x = array![[1, 2, 3], [4, 5, 6]];
    assert_values(x.t().into(), &[3, 2], &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_values(
        x.index_axis(Axis(1), 1).into_dyn().into(),
        &[2],
        &[2.0, 5.0],
    );
    let model = model! { potential p = sum(dot(x, [1, 0, 0])) }.unwrap();
    assert_nearly_equal(model.logp(&Point::new()).unwrap(), 5.0);
}

#[test]
fn inexact_integer_conversion_is_rejected() {
    assert_values(
        [1u64 << 53, 1 << 60].into(),
        &[2],
        &[2f64.powi(53), 2f64.powi(60)],
    );
    for inexact in [
        Expr::from([0, (1u64 << 53) + 1]),
        [0, u64::MAX].into(),
        [0, i128::MAX].into(),
        [0, i64::MIN + 1].into(),
    ] {
        let error = inexact.error().unwrap();
        assert_eq!((error.kind(), error.index()), (ErrorKind::Data, &[1][..]));
    }
}

#[test]
fn only_indexed_elements_are_validated() {
    let lagged = [f64::NAN, 2.0, 3.0];
    let ragged = vec![vec![1], vec![10, 20]];
    let model = model! { potential p = sum(lagged[1..]) + ragged[1][1] }.unwrap();
    assert_nearly_equal(model.logp(&Point::new()).unwrap(), 25.0);
}
