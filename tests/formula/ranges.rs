//! Every way of totalling a range, at the heights where one gives way to another.

use cerium::formula::Cell;

use crate::model::{Expression, Model, Row};
use crate::{cell, cpu, numbers, workers};

fn range(column: usize, ends: &str) -> Expression {
    let row = |text: &str| Row {
        number: text.trim_start_matches('$').parse().unwrap(),
        fixed: text.starts_with('$'),
    };
    let (from, to) = ends.split_once(':').unwrap();
    Expression::Range([column; 2], [row(from), row(to)])
}

/// Whole numbers, so that every sum is exact, with gaps and one pair of errors.
fn table(rows: usize) -> Vec<Vec<Cell>> {
    let mut random = fastrand::Rng::with_seed(rows as u64);
    let mut column = || numbers((0..rows).map(|_| random.i16(..)));
    let mut table = vec![column(), column()];
    table[0].iter_mut().step_by(5).for_each(|gap| *gap = Cell::Empty);
    table[1]
        .iter_mut()
        .skip(rows * 3 / 4)
        .zip(["#N/A", "text", "#REF!"])
        .for_each(|(at, odd)| *at = cell(odd));
    table
}

/// Compares every `step`th row with the model.
fn check(ends: &str, sizes: &[usize], step: usize) {
    let mut formulas = Vec::new();
    for (index, ends) in ends.split(' ').enumerate() {
        formulas.push(Expression::Call("SUM", vec![range(index % 2, ends)]));
        formulas.push(Expression::Call(["MIN", "COUNT", "MAX"][index % 3], vec![range(1 - index % 2, ends)]));
    }
    formulas.push(Expression::Call("SUMPRODUCT", vec![range(0, "$2:2"), range(1, "$3:3")]));
    formulas.push(Expression::Call("SUMPRODUCT", vec![range(0, "$2:$12"), range(1, "1:11")]));
    let texts: Vec<_> = formulas.iter().map(Expression::to_string).collect();
    let workers = workers::<f64>();
    for table in sizes.iter().map(|&rows| table(rows)) {
        let results: Vec<_> = workers.iter().map(|worker| worker.evaluate::<f64>(&texts, &table)).collect();
        for (at, formula) in formulas.iter().enumerate() {
            for index in (0..table[0].len()).rev().step_by(step) {
                let want = Model { table: &table, index, single: false, noise: None }.cell(formula);
                for (worker, results) in workers.iter().zip(&results) {
                    assert_eq!(
                        results[at][index],
                        want,
                        "{formula} at {index} of {} on {:?}",
                        table[0].len(),
                        worker.on
                    );
                }
            }
        }
    }
}

#[test]
fn ranges_at_awkward_sizes() {
    check("1:3 2:40 $2:2 $3:$70", &[0, 1, 7, 67], 1);
}

#[test]
fn sliding_ranges_of_every_height() {
    check("2:9 2:10 2:33 2:34 1:511 2:513 2:1025 5:1029 900:2", &[2600], 13);
}

#[test]
fn ranges_that_grow_shrink_or_stand() {
    check("$1:1 2:$9000 2:$700 $600:50 $2:$1025 $100:$2500 $20000:$30000", &[10_000], 211);
}

/// At rows² this would take hours.
#[test]
fn long_ranges_on_many_rows_finish() {
    const ROWS: usize = 400_000;
    let formula = "SUM(A$2:A2)+COUNT(A:A)+SUM(A2:A1000000000000)+MAX(A2:A$400001)";
    for worker in workers::<f64>() {
        let results = worker.evaluate::<f64>(&[formula], &[numbers(vec![1; ROWS])]).remove(0);
        assert!(results == numbers(vec![2.0 * ROWS as f64 + 2.0; ROWS]), "on {:?}", worker.on);
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let table = [numbers((0..50_000).map(|row| f64::from(row).sin() * 1.3f64.powi(row % 200)))];
    let formulas = ["SUM(A2:A100)", "SUM(A$2:A2)"];
    assert!(cpu(1).evaluate::<f64>(&formulas, &table) == cpu(5).evaluate::<f64>(&formulas, &table));
}
