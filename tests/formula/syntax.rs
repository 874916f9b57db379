//! The parser: its messages, its limits, and arbitrary text.

use cerium::formula::{Cell, Column, Formula};
use proptest::prelude::*;

use crate::{cells, cpu};

#[test]
fn an_error_points_at_its_place() {
    for (text, place, words) in [
        ("=1+COSHH(A2)", "COSHH", "unknown function"),
        ("price*2", "price", "[price]"),
        ("A2*(1+", "", "the formula ends"),
        ("", "", "the formula ends"),
        ("SUM((A2)", "(", "never closed"),
        ("A2)", ")", "closes nothing"),
        ("A2 B2", "B2", "expected an operator"),
        ("A2*/2", "/", "expected a value"),
        ("SQRT(1,A2+2)", "A2+2", "takes 1 argument, not 2"),
        ("MOD(1)", "MOD", "takes 2 arguments, not 1"),
        ("PI*2", "PI", "needs parentheses"),
        ("1+A2:A9", "A2:A9", "a range can only"),
        ("SUM(A2:A9*2)", "A2:A9", "a range can only"),
        ("SUMPRODUCT(A2:A9,B2:B8)", "B2:B8", "same shape"),
        ("SUMPRODUCT([a],B:B)", "B:B", "[@name]"),
        ("[@ ]", "[@ ]", "name is missing"),
        ("A0", "A0", "numbered from 1"),
        ("A99999999999999999999", "A99999999999999999999", "numbered from 1"),
        ("1e999", "1e999", "too large"),
        ("A2*1,5", ",", "decimal point"),
        ("SUM(1,5;2)", ",", "decimal point"),
        ("[größe]×2", "×", "unexpected character"),
        ("[größe", "[", "never closed"),
        ("IF(A2=\"x\",1)", "\"", "numbers only"),
    ] {
        let error = Formula::parse(text).unwrap_err();
        assert!(&text[error.span()] == place && error.message().contains(words), "{text}: {error}");
    }
    let shown = Formula::parse("[é]+ABS(1,22)").unwrap_err().to_string();
    assert_eq!(shown, "ABS takes 1 argument, not 2\n  [é]+ABS(1,22)\n            ^^");
}

#[test]
fn each_limit_is_reached_and_not_passed() {
    let nested = |depth| format!("{}A2{}", "ABS(".repeat(depth), ")".repeat(depth));
    for (within, past, words) in [
        (format!("A2{}", "+1".repeat(4095)), format!("A22{}", "+1".repeat(4095)), "8192 characters"),
        (format!("{}A2", "-".repeat(8190)), "(".repeat(10_000_000), "8192 characters"),
        (nested(64), nested(65), "64 deep"),
        ("SUM(A2:AMJ2)".into(), "SUM(A2:AMK2)".into(), "1024 columns"),
        ("AVERAGE(A2:AMJ2)".into(), "AVERAGE(A2:AMJ2)+SUM(A2)".into(), "2048 ranges"),
        (
            "SUMPRODUCT(A1:A16384,B$1:B$16384)".into(),
            "SUMPRODUCT(A1:A16385,B$1:B$16385)".into(),
            "16384 rows",
        ),
    ] {
        assert!(Formula::parse(&within).unwrap().opencl_source::<f32>().contains("kernel void formula"));
        let error = Formula::parse(&past).unwrap_err().to_string();
        assert!(error.contains(words) && error.len() < 400, "{error}");
    }
}

#[test]
fn columns_are_listed_once_each() {
    let formula = Formula::parse("[ Mass [kg] ]*AA2+SUM(C2:$B$9)+[mass [KG]]").unwrap();
    let letters = [1, 2, 26].map(Column::Letter);
    assert_eq!(formula.columns(), [&letters[..], &[Column::Named("Mass [kg]".into())]].concat());
    assert_eq!(letters[2].to_string(), "AA");
}

#[test]
fn the_source_has_only_the_helpers_in_use() {
    let source = Formula::parse("COSH(A2)+COSH(B2)").unwrap().opencl_source::<f64>();
    assert_eq!(source.matches("double calc_COSH(").count(), 1);
    assert_eq!(source.matches("kernel void").count(), 1);
    assert!(!source.contains("calc_SINH") && !source.contains("merge("));
}

/// Mostly wrong, but near enough to reach every part of the parser.
fn soup() -> impl Strategy<Value = String> {
    let words = "A2 $B$1 A$3:B2 B:B A2:A99 [pick] [@pick] @ AND( [ ] ( ) ) , ; : $ + - * / ^ % <= = 1 0 .5 1e308 e SUM( IF( ROUND( \
                 SUMPRODUCT( AVERAGE( LOG10 PI() TRUE é \t \u{0}";
    prop::collection::vec(prop::sample::select(words.split(' ').collect::<Vec<_>>()), 0..12)
        .prop_map(|words| words.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_gives_a_formula_or_a_place(text in prop_oneof![any::<String>(), "[ -~]{0,12}", soup()]) {
        match Formula::parse(&text) {
            Ok(formula) => prop_assert!(formula.opencl_source::<f64>().is_ascii()),
            Err(error) => prop_assert!(text.get(error.span()).is_some() && error.to_string().ends_with('^')),
        }
    }

    #[test]
    fn whatever_is_accepted_gives_numbers_or_errors(text in soup()) {
        let given = |column: &Column| column.matches(0, "pick") || column.matches(1, "");
        if Formula::parse(&text).is_ok_and(|formula| formula.columns().iter().all(given)) {
            let results = cpu(1).evaluate::<f64>(&[&text], &[cells("1 _ x"), cells("0 -2 1e300")]);
            prop_assert!(results[0].iter().all(|cell| matches!(cell, Cell::Number(_) | Cell::Error(_))));
        }
    }

    #[test]
    fn a_name_never_reaches_the_source(name in r"[^\[\]\s@'][^\[\]]{0,20}") {
        let source = |name: &str| Formula::parse(&format!("SUM([{name}])/[{name}]")).unwrap().opencl_source::<f32>();
        prop_assert_eq!(source(&name), source("x"));
    }
}
