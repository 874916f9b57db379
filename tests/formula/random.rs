//! Seeded random formulas agree with the model, and so with each other, on the CPU and on a device.
//!
//! `CERIUM_FORMULA_SEEDS=100` tries more than the usual few.

use cerium::formula::{Cell, Real};
use fastrand::Rng;

use crate::model::{Expression, Model, Row};
use crate::{cells, close, workers};

const ROWS: usize = 1300;
const COLUMNS: usize = 4;
const FORMULAS_PER_SEED: usize = 16;

fn one_of(random: &mut Rng, words: &'static str) -> &'static str {
    random.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

fn table(random: &mut Rng) -> Vec<Vec<Cell>> {
    let odd = cells("_ _ _ text 0 710 -710 88 1e30 -1e-9 1e7 2.675 #N/A #DIV/0!");
    let mut cell = |column| match column {
        0 if random.u8(..8) == 0 => odd[random.usize(..4)],
        0 => Cell::Number(f64::from(random.i8(-32..=32)) / 8.0),
        1 => Cell::Number(random.u8(..6).into()),
        3 if random.u8(..6) == 0 => odd[random.usize(..odd.len())],
        _ => Cell::Number(random.f64() * 3.0 - 1.0),
    };
    (0..COLUMNS).map(|column| (0..ROWS).map(|_| cell(column)).collect()).collect()
}

fn row(random: &mut Rng) -> Row {
    let last = [2, 5, 40, 700, 2 * ROWS][random.usize(..5)];
    Row { number: random.usize(1..=last), fixed: random.u8(..3) == 0 }
}

fn range(random: &mut Rng, width: usize, rows: [Row; 2]) -> Expression {
    let first = random.usize(..=COLUMNS - width);
    Expression::Range([first, first + width - 1], rows)
}

fn total(random: &mut Rng, depth: usize) -> Expression {
    let (name, count) = (one_of(random, "SUM AVERAGE MIN MAX COUNT SUMPRODUCT AND OR"), random.usize(1..=2));
    let (width, rows) = (1 + usize::from(random.u8(..4) == 0), [row(random), row(random)]);
    let arguments = (0..count).map(|index| match name {
        "SUMPRODUCT" => {
            let (shift, flip) = (random.usize(..3), rows[0].fixed == rows[1].fixed && random.bool());
            range(random, width, rows.map(|row| Row { number: row.number + shift, fixed: row.fixed != flip }))
        }
        _ if index == 0 => range(random, width, rows),
        _ => expression(random, depth),
    });
    Expression::Call(name, arguments.collect())
}

fn expression(random: &mut Rng, depth: usize) -> Expression {
    let Some(depth) = depth.checked_sub(1) else {
        return match random.u8(..6) {
            0 => Expression::Number([0.0, 1.0, 2.0, -3.0, 0.5, 0.1, 100.0][random.usize(..7)]),
            1 => Expression::Cell(random.usize(..COLUMNS), row(random)),
            _ => Expression::Cell(random.usize(..COLUMNS), Row { number: 2, fixed: false }),
        };
    };
    let operand = |random: &mut Rng| {
        let depth = random.usize(..=depth);
        expression(random, depth)
    };
    let (name, count) = match random.u8(..16) {
        0..5 => {
            let operator = one_of(random, "+ + - - * * / / ^ = <> < > <= >=");
            return Expression::Operator(operator, Box::new([operand(random), operand(random)]));
        }
        5..7 => return total(random, depth.min(1)),
        7 => {
            return Expression::Call(
                "ROUND",
                vec![operand(random), Expression::Number(random.i8(-1..=3).into())],
            );
        }
        8..11 => (one_of(random, "POWER MOD ATAN2 AND OR IFERROR"), 2),
        11 => ("IF", 3),
        _ => (
            one_of(
                random,
                "ABS SIGN SQRT EXP LN LOG10 INT SIN COS TAN ASIN ACOS ATAN SINH COSH TANH COTH NOT",
            ),
            1,
        ),
    };
    Expression::Call(name, (0..count).map(|_| operand(random)).collect())
}

/// The model's result, unless the formula magnifies a function's last digits there, as `INT(EXP(0))` does.
fn stable(
    formula: &Expression,
    table: &[Vec<Cell>],
    index: usize,
    single: bool,
    tolerance: f64,
) -> Option<Cell> {
    let result = |noise| Model { table, index, single, noise }.cell(formula);
    let plain = result(None);
    (0..10).all(|seed| close(result(Some(Rng::with_seed(seed))), plain, tolerance / 4.0)).then_some(plain)
}

fn agree<T: Real>(first_seed: u64, tolerance: f64) {
    let seeds = std::env::var("CERIUM_FORMULA_SEEDS").map_or(2, |count| count.parse().unwrap());
    let (workers, single) = (workers::<T>(), size_of::<T>() == 4);
    let (mut tried, mut numbers, mut faults) = (0, 0, Vec::new());
    for seed in first_seed..first_seed + seeds {
        let random = &mut Rng::with_seed(seed);
        let table = table(random);
        let formulas: Vec<_> = (0..FORMULAS_PER_SEED).map(|_| expression(random, 4)).collect();
        let texts: Vec<_> = formulas.iter().map(Expression::to_string).collect();
        let results: Vec<_> = workers.iter().map(|worker| worker.evaluate::<T>(&texts, &table)).collect();
        for (at, formula) in formulas.iter().enumerate() {
            for index in [0, 1, 511, 512, ROWS - 1].into_iter().chain((0..25).map(|_| random.usize(..ROWS))) {
                tried += 1;
                let Some(want) = stable(formula, &table, index, single, tolerance) else { continue };
                numbers += usize::from(matches!(want, Cell::Number(_)));
                // A device may flush what is too small for the type's full precision.
                let least = if single { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
                let tiny = |cell| matches!(cell, Cell::Number(x) if x.abs() < least);
                for (worker, got) in workers.iter().zip(results.iter().map(|results| results[at][index])) {
                    if !(close(got, want, tolerance) || tiny(got) && tiny(want)) {
                        faults.push(format!(
                            "seed {seed}, {:?}, {formula} at {index}: {got:?}, not {want:?}",
                            worker.on
                        ));
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults[..faults.len().min(20)].join("\n"));
    assert!(numbers > tried / 2, "only {numbers} of {tried} results were numbers that could be compared");
}

#[test]
fn random_formulas_agree_in_f64() {
    agree::<f64>(0, 1e-12);
}

#[test]
fn random_formulas_agree_in_f32() {
    agree::<f32>(1 << 32, 1e-4);
}
