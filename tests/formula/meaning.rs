//! What each operator and function gives, against values worked out beforehand.

use cerium::formula::{Cell, CellError};

use crate::{cell, cells, close, cpu, numbers, workers};

/// Each case is a formula, and its results down `table`.
fn check(table: &[&str], cases: &[(&str, &str)]) {
    let table: Vec<_> = table.iter().map(|column| cells(column)).collect();
    let formulas: Vec<_> = cases.iter().map(|case| case.0).collect();
    for worker in workers::<f64>() {
        for (got, (formula, want)) in worker.evaluate::<f64>(&formulas, &table).iter().zip(cases) {
            let agree = got.len() == cells(want).len()
                && got.iter().zip(cells(want)).all(|(&a, b)| close(a, b, 1e-14));
            assert!(agree, "{formula} on {:?} gave {got:?}, not {want}", worker.on);
        }
    }
}

#[test]
fn precedence_is_a_spreadsheets() {
    for (formula, want) in [
        ("=-2^2", "4"),
        ("2^3^2", "64"),
        ("2^-1", "0.5"),
        ("1-2^2", "-3"),
        ("2*3^2", "18"),
        ("200%^2", "4"),
        ("4^50%", "2"),
        ("50%%", "0.005"),
        ("10-3-2", "5"),
        ("8/4/2", "1"),
        ("--+-3", "-3"),
        ("1+2=3", "1"),
        ("3>2>1", "0"),
        ("0.1+0.2=0.3", "1"),
        (" = ( 1 + .5e1 ) * true ", "6"),
        ("sum(1;2, 3)+Pi()*0+FALSE()", "6"),
    ] {
        assert_eq!(cpu(1).evaluate::<f64>(&[formula], &[cells("_")]), [[cell(want)]], "{formula}");
    }
}

#[test]
fn functions_mean_what_they_do_in_a_spreadsheet() {
    check(
        &["-1 2.5 -2.5 2.675 1000", "3 0 -2 2 -3"],
        &[
            ("MOD(A2,B2)", "2 #DIV/0! -0.5 0.675 -2"),
            ("ROUND(A2,B2)", "-1 3 0 2.68 1000"),
            ("ROUND(A2)", "-1 3 -3 3 1000"),
            ("INT(A2)", "-1 2 -3 2 1000"),
            ("SIGN(B2)*ABS(A2)", "1 0 -2.5 2.675 -1000"),
            ("POWER(A2,B2)", "-1 1 0.16 7.155625 1e-9"),
            ("POWER(B2,A2)", "0.3333333333333333 0 #NUM! 6.386387090853199 #NUM!"),
            ("(-8)^(1/B2)", "-2 #DIV/0! #NUM! #NUM! -0.5"),
            ("IF(B2>0,,1)+IF(B2,2,)+AVERAGE(8,)+ROUND(A2,)", "5 8 4 9 1007"),
            ("ATAN2(B2,0)/PI()", "0 0 1 0 1"),
            ("ATAN2(0,B2)/PI()", "0.5 0 -0.5 0.5 -0.5"),
            ("INT(LOG10(A2))", "#NUM! 0 #NUM! 0 3"),
            ("LN(B2)", "1.0986122886681098 #NUM! #NUM! 0.6931471805599453 #NUM!"),
            (
                "COTH(B2)",
                "1.0049698233136892 #NUM! -1.0373147207275482 1.0373147207275482 -1.0049698233136892",
            ),
            ("ACOS(A2)", "3.141592653589793 #NUM! #NUM! #NUM! #NUM!"),
            ("AND(A2>0,B2)+2*OR(A2<0,B2>0)+4*NOT(B2)", "2 4 2 3 1"),
        ],
    );
}

#[test]
fn results_overflow_only_where_they_must() {
    check(
        &["710 -710 711 1e-300"],
        &[
            ("COSH(A2)", "1.1169973830808557e308 1.1169973830808557e308 #NUM! 1"),
            ("SINH(A2)", "1.1169973830808557e308 -1.1169973830808557e308 #NUM! 1e-300"),
            ("TANH(A2)", "1 -1 1 1e-300"),
            ("1/EXP(ABS(A2))", "#NUM! #NUM! #NUM! 1"),
            ("A2*1e308>0", "#NUM! #NUM! #NUM! 1"),
            ("SUM(A2*2e305,1e308)", "#NUM! -4.2e307 #NUM! 1e308"),
        ],
    );
}

#[test]
fn empty_cells_text_and_errors_stay_apart() {
    check(
        &["4 _ none 0 #N/A -1"],
        &[
            ("A2", "4 0 #VALUE! 0 #N/A -1"),
            ("A3", "0 #VALUE! 0 #N/A -1 0"),
            ("A1", "#VALUE! 4 0 #VALUE! 0 #N/A"),
            ("$A$2+$A$900", "4 4 4 4 4 4"),
            ("1/A2", "0.25 #DIV/0! #VALUE! #DIV/0! #N/A -1"),
            ("0*SQRT(A2)", "0 0 #VALUE! 0 #N/A #NUM!"),
            ("A2^0", "1 1 #VALUE! 1 #N/A 1"),
            ("IF(A2=0,7,1/A2)", "0.25 7 #VALUE! 7 #N/A -1"),
            ("IF($A$2,1,A2)", "1 1 1 1 1 1"),
            ("IFERROR(SQRT(A2),9)", "2 0 9 0 9 9"),
            ("SUM(A2)", "4 0 0 0 #N/A -1"),
            ("SUM(A2+0)", "4 0 #VALUE! 0 #N/A -1"),
            ("AVERAGE(A2:A3)", "4 #DIV/0! 0 #N/A #N/A -1"),
            ("COUNT(A$2:A2,1/0)", "1 1 1 2 2 3"),
            ("MIN(A2:A3)", "4 0 0 #N/A #N/A -1"),
            ("MAX(A2:A3)", "4 0 0 #N/A #N/A -1"),
            ("AND(A2:A3)", "1 #VALUE! 0 #N/A #N/A 1"),
            ("OR(A2:A3)", "1 #VALUE! 0 #N/A #N/A 1"),
            ("AND(A2,1)+2*OR(A2,0)", "3 1 1 0 #N/A 3"),
            ("SUMPRODUCT(A2:A3,A$2:A$3)", "16 0 0 #N/A #N/A -4"),
        ],
    );
}

#[test]
fn a_large_value_leaves_no_trace_in_later_sums() {
    check(
        &["1 1e20 1 -1e20 1 1"],
        &[("SUM(A$2:A2)", "1 1e20 1e20 2 3 4"), ("SUM(A2:A4)", "1e20 1 -1e20 -1e20 2 1")],
    );
}

/// Some devices flush subnormals to 0.
#[test]
fn square_roots_of_the_least_f32_are_right() {
    let values = [0.0, 1e-45, 1e-40, 1e-38, f32::MIN_POSITIVE, 2e-38, 1e-30, 1e-19, 4.0];
    for worker in workers::<f32>() {
        let roots = worker.evaluate::<f32>(&["SQRT(A2)"], &[numbers(values)]).remove(0);
        for (got, want) in roots.into_iter().zip(numbers(values.map(f32::sqrt))) {
            assert!(close(got, want, 2e-7), "{got:?}, not {want:?}, on {:?}", worker.on);
        }
    }
}

#[test]
fn cells_survive_both_types() {
    for cell in cells("1.5 _ text #DIV/0! #NUM! #VALUE! #N/A #REF! #NAME?") {
        assert_eq!([Cell::from(f64::from(cell)), Cell::from(f32::from(cell))], [cell; 2]);
    }
    let too_large = f32::from(Cell::Number(1e300)).into();
    assert_eq!(
        [Cell::from(f64::NAN), Cell::from(f64::NEG_INFINITY), too_large],
        [Cell::Error(CellError::Number); 3]
    );
}

#[test]
fn roundings_go_by_decimal_digits() {
    check(
        &["2.675 -7.25 0.29 1250 0"],
        &[
            ("ROUNDUP(A2,1)", "2.7 -7.3 0.3 1250 0"),
            ("ROUNDUP(A2,-400)", "#NUM! #NUM! #NUM! #NUM! 0"),
            ("ROUNDDOWN(A2*1,2)+TRUNC(A2,-2)", "2.67 -7.25 0.29 2450 0"),
            ("CEILING(A2,0.5)", "3 -7 0.5 1250 0"),
            ("FLOOR(A2,-2)", "#NUM! -8 #NUM! #NUM! 0"),
            ("MROUND(A2,0.5)", "2.5 -7.5 0.5 1250 0"),
            ("QUOTIENT(29,A2*100)", "0 0 1 0 #DIV/0!"),
            ("ISODD(A2)+2*ISEVEN(A2*3)", "2 1 2 2 2"),
        ],
    );
}

#[test]
fn cells_are_told_apart_and_summed_up() {
    check(
        &["2 _ n/a #N/A -3"],
        &[
            ("ISBLANK(A2)+2*ISNUMBER(A2)+4*ISNUMBER(A2+0)", "6 5 0 0 6"),
            ("COUNTA(A$1:A2)", "2 2 3 4 5"),
            ("PRODUCT(A2:A3)", "2 0 #N/A #N/A -3"),
            ("SUMSQ(A2:A3,2)", "8 4 #N/A #N/A 13"),
            ("COUNTIF(A:A,A2)", "1 0 #VALUE! #N/A 1"),
            (r#"COUNTIF(A:A,"<"&A2)"#, "1 #VALUE! #VALUE! #N/A 0"),
            ("SUMPRODUCT(--(A6:A15<1))", "10 10 10 10 10"),
            ("COUNTIF(A:A,(0.1+0.2)*20/3)", "1 1 1 1 1"),
        ],
    );
}

#[test]
fn cash_flows_are_read_row_by_row() {
    check(&["16 0", "32 0"], &[("NPV(1,A$2:B$3)", "16 16")]);
}

/// The values are from tables to 16 digits, and from the closed forms.
#[test]
fn distributions_and_annuities_are_accurate() {
    check(
        &["0 1 -2 -6", "0.5 0.975 1e-10 1", "0 0.01 0.25 -0.5"],
        &[
            ("NORMSDIST(A2)", "0.5 0.8413447460685429 0.02275013194817921 9.865876450376981e-10"),
            (
                "NORMDIST(A2,1,2,FALSE)",
                "0.17603266338214976 0.19947114020071635 0.06475879783294587 0.0004363413475228801",
            ),
            ("NORMINV(B2,0,1)", "0 1.959963984540054 -6.361340902404056 #NUM!"),
            ("PMT(C2,2,100)", "-50 -50.75124378109453 -69.44444444444444 -16.666666666666668"),
            ("FV(C2,2,-10,-100,1)", "120 122.311 184.375 32.5"),
            ("PV(C2,1,-10,-90)", "100 99.00990099009901 80 200"),
            ("LOG(8^A2,2)+DEGREES(RADIANS(90))", "90 93 84 72"),
        ],
    );
}
