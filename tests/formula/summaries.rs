//! Conditional totals, statistics and arithmetic on ranges, on long tables, against loops that follow the definitions.

use std::ops::Range;

use cerium::formula::{Cell, CellError, Formula};

use crate::{close, cpu, numbers, workers};

const ROWS: usize = 700;

/// Columns A and B have few values, C has many, and a few cells of each are empty or text.
fn table() -> Vec<Vec<Cell>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut cell = |values: u32| match random.u8(..20) {
        0 => Cell::Empty,
        1 => Cell::Text,
        _ => Cell::Number(f64::from(random.u32(..values)) / 4.0 - 1.0),
    };
    [9, 30, 4000].map(|values| (0..ROWS).map(|_| cell(values)).collect()).into()
}

/// The cells of a table by column and row. What is no number is NaN.
struct Sheet(Vec<Vec<Cell>>);

type Model = fn(&Sheet, usize) -> f64;

impl Sheet {
    fn at(&self, column: usize, row: usize) -> f64 {
        if let Some(&Cell::Number(number)) = self.0[column].get(row) { number } else { f64::NAN }
    }

    /// The numbers of column C in those `rows` that pass.
    fn kept(&self, rows: Range<usize>, passes: impl Fn(usize) -> bool) -> Vec<f64> {
        rows.filter(|&row| passes(row)).map(|row| self.at(2, row)).filter(|value| !value.is_nan()).collect()
    }

    fn sum(&self, rows: Range<usize>, passes: impl Fn(usize) -> bool) -> f64 {
        self.kept(rows, passes).iter().sum()
    }

    /// The covariance, times the count, of the rows where both columns have numbers; and that count.
    fn comoment(&self, [x, y]: [usize; 2], both: [usize; 2], rows: Range<usize>) -> (f64, f64) {
        let rows =
            Vec::from_iter(rows.filter(|&row| both.iter().all(|&column| !self.at(column, row).is_nan())));
        let count = rows.len() as f64;
        let [mean_x, mean_y] =
            [x, y].map(|column| rows.iter().map(|&row| self.at(column, row)).sum::<f64>() / count);
        (rows.iter().map(|&row| (self.at(x, row) - mean_x) * (self.at(y, row) - mean_y)).sum(), count)
    }
}

fn count(rows: Range<usize>, passes: impl Fn(usize) -> bool) -> f64 {
    rows.filter(|&row| passes(row)).count() as f64
}

/// Rows whose own A or B is no number are left out, and a result that is not finite stands for any error.
fn check(cases: &[(&str, Model)]) {
    let (sheet, formulas) = (Sheet(table()), Vec::from_iter(cases.iter().map(|case| case.0)));
    for worker in workers::<f64>() {
        for (results, (formula, model)) in worker.evaluate::<f64>(&formulas, &sheet.0).iter().zip(cases) {
            for row in (0..ROWS).filter(|&row| !(sheet.at(0, row) + sheet.at(1, row)).is_nan()) {
                let (got, want) = (results[row], model(&sheet, row));
                let agrees = match got {
                    Cell::Number(got) => (got - want).abs() <= 1e-11 * want.abs().max(1e-2),
                    _ => !want.is_finite(),
                };
                assert!(agrees, "{formula} in row {row} on {:?} gave {got:?}, not {want}", worker.on);
            }
        }
    }
}

#[test]
fn fixed_criteria_select_cells() {
    check(&[
        (r#"SUMIF(A:A,">0",C:C)"#, |it, _| it.sum(0..ROWS, |at| it.at(0, at) > 0.0)),
        (r#"COUNTIF(B$2:B2,"<=2.5")"#, |it, row| count(0..row + 1, |at| it.at(1, at) <= 2.5)),
        (r#"COUNTIF(A2:A51,"<>0")"#, |it, row| count(row..row + 50, |at| it.at(0, at) != 0.0)),
        (r#"SUMIFS(C2:C4,A3:A5,"0.5",B2:B4,">1")"#, |it, row| {
            it.sum(row..row + 3, |at| it.at(0, at + 1) == 0.5 && it.at(1, at) > 1.0)
        }),
        (r#"SUMIF(C:C,">"&AVERAGE(C:C))"#, |it, _| {
            let mean = it.sum(0..ROWS, |_| true) / it.kept(0..ROWS, |_| true).len() as f64;
            it.sum(0..ROWS, |at| it.at(2, at) > mean)
        }),
    ]);
}

#[test]
fn criteria_that_change_from_row_to_row_select_cells_at_awkward_sizes() {
    check(&[
        ("SUMIF(A:A,A2,C:C)", |it, row| it.sum(0..ROWS, |at| it.at(0, at) == it.at(0, row))),
        ("COUNTIFS(A$2:A2,A2,B$2:B2,B2)", |it, row| {
            count(0..row + 1, |at| [0, 1].iter().all(|&key| it.at(key, at) == it.at(key, row)))
        }),
        (r#"COUNTIF(B$5:B$800,"<>"&B2)"#, |it, row| count(3..799, |at| it.at(1, at) != it.at(1, row))),
    ]);
}

#[test]
fn bounds_that_change_from_row_to_row_select_cells() {
    check(&[
        (r#"COUNTIF(B:B,">"&B2)"#, |it, row| count(0..ROWS, |at| it.at(1, at) > it.at(1, row))),
        (r#"AVERAGEIFS(C:C,B:B,">="&B2-1,A:A,A2,B:B,"<"&B2,C:C,">100")"#, |it, row| {
            let is_near = |at| (it.at(1, row) - 1.0..it.at(1, row)).contains(&it.at(1, at));
            let kept =
                it.kept(0..ROWS, |at| is_near(at) && it.at(0, at) == it.at(0, row) && it.at(2, at) > 100.0);
            kept.iter().sum::<f64>() / kept.len() as f64
        }),
        ("SUMIF(A2:A101,A2,C2:C101)", |it, row| it.sum(row..row + 100, |at| it.at(0, at) == it.at(0, row))),
        (r#"SUMIF(B2:B9,"<="&B2,C2:C9)"#, |it, row| it.sum(row..row + 8, |at| it.at(1, at) <= it.at(1, row))),
    ]);
}

#[test]
fn statistics_follow_their_definitions() {
    check(&[
        ("STDEV(C2:C41)", |it, row| {
            let (moment, count) = it.comoment([2; 2], [2; 2], row..row + 40);
            (moment / (count - 1.0)).sqrt()
        }),
        ("SLOPE(C$2:C2,B$2:B2)", |it, row| {
            it.comoment([2, 1], [1, 2], 0..row + 1).0 / it.comoment([1; 2], [1, 2], 0..row + 1).0
        }),
        ("CORREL(A:A,C:C)", |it, _| {
            let moment = |columns| it.comoment(columns, [0, 2], 0..ROWS).0;
            moment([0, 2]) / (moment([0; 2]) * moment([2; 2])).sqrt()
        }),
        ("NPV(0.01,C$2:C2)", |it, row| {
            it.kept(0..row + 1, |_| true).iter().rfold(0.0, |later, flow| (flow + later) / 1.01)
        }),
        ("NPV(A2/9,C2:C7)", |it, row| {
            it.kept(row..row + 6, |_| true)
                .iter()
                .rfold(0.0, |later, flow| (flow + later) / (1.0 + it.at(0, row) / 9.0))
        }),
        ("SUMPRODUCT(ISNUMBER(A2:A21)*2+1,1-ISNUMBER(B3:B22))", |it, row| {
            let weight = |at: usize| if it.at(0, at).is_nan() { 1.0 } else { 3.0 };
            (row..row + 20).filter(|at| it.at(1, at + 1).is_nan()).map(weight).sum()
        }),
    ]);
}

#[test]
fn a_large_mean_costs_a_variance_no_accuracy() {
    let table = [numbers((0..3000).map(|row| 1e12 + f64::from(row % 3) * 0.25)), numbers([0.1; 3000])];
    for worker in workers::<f64>() {
        let results = worker.evaluate::<f64>(&["VARP(A:A)", "VAR(B2:B100)", "SLOPE(A:A,B:B)"], &table);
        assert!(close(results[0][0], Cell::Number(0.125 / 3.0), 1e-7), "{:?}", results[0][0]);
        assert_eq!(
            [results[1][7], results[2][0]],
            [Cell::Number(0.0), Cell::Error(CellError::DivisionByZero)]
        );
    }
}

/// Row by row, this would be 10¹⁰ comparisons.
#[test]
fn a_rank_among_many_rows_is_found() {
    const MANY: u32 = 100_003;
    let keys = (0..MANY).map(|row| row * 7919 % MANY);
    let ranks = cpu(2).evaluate::<f64>(&[r#"COUNTIF(A:A,"<"&A2)"#], &[numbers(keys.clone())]);
    assert!(ranks[0] == numbers(keys));
}

#[test]
fn what_would_take_rows_squared_is_refused() {
    for formula in [
        "SUMPRODUCT((A:A=A2)*B:B)",
        r#"COUNTIF(A$2:A2,">"&A2)"#,
        "NPV(A2,B:B)",
        r#"COUNTIFS(A:A,">"&A2,B:B,">"&B2)"#,
    ] {
        let error = Formula::parse(formula).unwrap_err();
        assert!(error.message().contains("at most 1024 cells"), "{error}");
    }
    Formula::parse("COUNTIF(B2:AH2,A2)").unwrap();
    for (formula, cause) in [
        (r#"SUMIF(A:A,"north")"#, "numbers only"),
        (r#"">5"+1"#, "numbers only"),
        (r#"COUNTIF(A:A,"<>")"#, "needs a number"),
        ("SUMIFS(A:A,B:B,1,C:C)", "no criterion"),
        ("SUMIF(A2:A9,1,B2:B8)", "same shape"),
        ("COUNTIF(1,1)", "expected a range"),
        ("SUMPRODUCT(1/COUNTIF([a],[a]))", "a criterion is one value"),
        (r#"SUMPRODUCT(COUNTIF([a],"<"&[a]))"#, "a criterion is one value"),
    ] {
        let error = Formula::parse(formula).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}
