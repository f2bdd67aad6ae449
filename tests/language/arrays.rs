//! Indexing, joining and reducing.

use priory::expr::stack;
use priory::prelude::*;

use crate::assert_values;

#[test]
fn indexing_follows_numpy_semantics() {
    let w = Expr::from([[0, 1, 2], [10, 11, 12]]);
    assert_values(w.at(1), &[3], &[10.0, 11.0, 12.0]);
    assert_values(w.at((1, 2)), &[], &[12.0]);
    assert_values(w.at((.., 0)), &[2], &[0.0, 10.0]);
    assert_values(w.at((.., 1..)), &[2, 2], &[1.0, 2.0, 11.0, 12.0]);
    assert_values(w.at([1, 1]), &[2, 3], &[10.0, 11.0, 12.0, 10.0, 11.0, 12.0]);
    assert_values(w.at((.., [2, 0])), &[2, 2], &[2.0, 0.0, 12.0, 10.0]);
    assert_values(w.at(([1, 0, 1], [0, 2, 2])), &[3], &[10.0, 2.0, 12.0]);
    assert_values(w.at(([1, 0], 1)), &[2], &[11.0, 1.0]);
    assert_values(w.at(2..2), &[0, 3], &[]);
    let cube = reshape(Vec::from_iter(0..24), [2, 3, 4]);
    assert_values(
        cube.at((.., [2, 0], 1..=2)),
        &[2, 2, 2],
        &[9.0, 10.0, 1.0, 2.0, 21.0, 22.0, 13.0, 14.0],
    );
}

#[test]
fn groups_index_a_labeled_axis_by_label() {
    let by_level = repeat_rows(1, Labels::new(["c", "a", "b"])) * [3, 1, 2];
    assert_values(
        by_level.at(Groups::new(["b", "c", "b"])),
        &[3],
        &[2.0, 3.0, 2.0],
    );
    assert_values(by_level.at(1..) - by_level.at(..2), &[2], &[-2.0, 1.0]);
    assert!(
        by_level
            .at(Groups::new(["d"]))
            .error()
            .unwrap()
            .message()
            .contains("\"d\"")
    );
}

#[test]
fn arrays_concatenate_stack_and_repeat() {
    assert_values(concat(1, [2, 3]), &[3], &[1.0, 2.0, 3.0]);
    assert_values(
        concat([[1, 2]], exp([0, 0])),
        &[2, 2],
        &[1.0, 2.0, 1.0, 1.0],
    );
    assert_values(
        stack([sqrt([4, 9]), [5, 6].into()]),
        &[2, 2],
        &[2.0, 3.0, 5.0, 6.0],
    );
    assert_values(repeat_rows([1, 2], 2), &[2, 2], &[1.0, 2.0, 1.0, 2.0]);
    assert_values(
        transpose([[1, 2, 3], [4, 5, 6]]),
        &[3, 2],
        &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0],
    );
    assert_values(diag([1, 2]), &[2, 2], &[1.0, 0.0, 0.0, 2.0]);
    assert_values(
        diag(add_diag(add_diag([[1, 2], [3, 4]], 10), [0, 1])),
        &[2],
        &[11.0, 15.0],
    );
}

#[test]
fn reductions_do_not_overflow() {
    assert_values(mean([[1, 2], [3, 6]]), &[], &[3.0]);
    assert_values(
        log_sum_exp([1000.0, 1000.0, f64::NEG_INFINITY]),
        &[],
        &[1000.0 + 2f64.ln()],
    );
    assert_eq!(
        log_sum_exp([f64::NEG_INFINITY; 2]).values().unwrap(),
        [f64::NEG_INFINITY]
    );
    assert_values(softmax([1000.0, 1000.0 + 3f64.ln()]), &[2], &[0.25, 0.75]);
    assert_values(
        softmax([[-900, -900, -2000], [0, 0, 900]]),
        &[2, 3],
        &[0.5, 0.5, 0.0, 0.0, 0.0, 1.0],
    );
}
