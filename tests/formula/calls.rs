//! Formulas as tasks: their arguments, their order, and calls by name.

use std::sync::Arc;

use cerium::formula::Formula;

use crate::{Worker, cpu, numbers, workers};

fn parse(text: &str) -> Formula {
    text.parse().unwrap()
}

#[test]
fn formulas_chain_through_views() {
    for Worker { scheduler, on } in workers::<f32>() {
        let all = scheduler.buffer(vec![9.0f32, 1.0, 2.0, 3.0, 10.0, 0.0, 0.0, 0.0, 9.0]);
        let [x, factor, y] = [1..4, 4..5, 5..8].map(|range| all.slice(range).unwrap());
        let formula = parse("SUM(A2:A3)*$B$2");
        scheduler.spawn(formula.call([x, factor], y).on(on)).unwrap();
        scheduler.spawn(formula.call([y, factor], x).on(on)).unwrap();
        assert_eq!(all.to_vec().unwrap(), [9.0, 800.0, 800.0, 300.0, 10.0, 30.0, 50.0, 30.0, 9.0]);
    }
}

#[test]
fn calls_by_name_at_awkward_sizes() {
    for Worker { scheduler, on } in workers::<f64>() {
        let table = scheduler.buffer(vec![7.0f64, 1.0, 2.0, 3.0, 0.5, 10.0, 20.0, 30.0]);
        let result = scheduler.zeros::<f64>(3).unwrap();
        let formula = parse("SUM(A$1:A2)+B1").with_header_cells();
        scheduler.register(formula.task::<f64>("mine")).unwrap();
        let mine = scheduler.call("mine").reads(table.slice(0..4).unwrap()).reads(table.slice(4..8).unwrap());
        let built_in = |formula| scheduler.call("formula_f64").value(Arc::new(formula)).reads(&table);
        for (call, want) in [
            (mine, [8.5, 20.0, 33.0]),
            (built_in(parse("B2/A2-A1").with_header_cells()), [3.0, 9.0, 8.0]),
            (built_in(formula), [8.5, 20.0, 33.0]),
        ] {
            scheduler.spawn(call.overwrites(&result).on(on)).unwrap();
            assert_eq!(result.to_vec().unwrap(), want);
        }
        let error = scheduler.spawn(built_in(parse("A2+B2")).overwrites(&result)).unwrap_err();
        assert!(error.to_string().contains("8 cells, not 2 columns of 3"), "{error}");
    }
}

#[test]
fn a_bare_name_is_its_column_where_nothing_else_is_totalled() {
    let cases = [
        ("SUM([a])", [7.0; 3]),
        ("[a]*7/SUM(([ A ]))+[@a]", [2.0, 4.0, 8.0]),
        ("MIN([a])+MAX([a])+COUNT([a])+AVERAGE([b c])", [28.0; 3]),
        ("SUMPRODUCT([a],[b c])", [170.0; 3]),
        ("SUM([@a])+SUMPRODUCT([@a],[@[b c]])", [11.0, 42.0, 124.0]),
        ("SUM([a],[b c])+MAX([a],3)", [14.0, 25.0, 38.0]),
        ("SUM([a]*1)", [1.0, 2.0, 4.0]),
        ("SUM(['@t])+[@@t]", [8.0, 9.0, 11.0]),
    ];
    let scheduler = cpu(1).scheduler;
    // The headers are numbers, and no part of a named column.
    let [a, b] =
        [vec![2024.0, 1.0, 2.0, 4.0], vec![2025.0, 10.0, 20.0, 30.0]].map(|cells| scheduler.buffer(cells));
    let result = scheduler.zeros::<f64>(3).unwrap();
    for (text, want) in cases {
        let call = parse(text).with_header_cells().call_named([("a", &a), ("b c", &b), ("@t", &a)], &result);
        scheduler.spawn(call).unwrap();
        assert_eq!(result.to_vec().unwrap(), want, "{text}");
    }
}

#[test]
fn fixed_references_follow_their_cells_when_rows_are_left_out() {
    let scheduler = cpu(1).scheduler;
    // Rows 3, 5 and 7.
    let (column, result) = (scheduler.buffer(vec![1.0, 10.0, 100.0]), scheduler.zeros::<f64>(3).unwrap());
    for (text, want) in [
        ("$A$5", [10.0; 3]),
        ("$A$4+COUNT(A$6:A$6)", [0.0; 3]),
        ("SUM(A$6:A$4)", [10.0; 3]),
        ("SUM(A:A)", [111.0; 3]),
        ("SUM(A$2:A2)", [1.0, 11.0, 111.0]),
        ("SUM(A2:A$8)", [111.0, 110.0, 100.0]),
        ("SUM(A2:A3)", [11.0, 110.0, 100.0]),
    ] {
        scheduler.spawn(parse(text).without_rows([8, 2, 4, 6, 4]).unwrap().call([&column], &result)).unwrap();
        assert_eq!(result.to_vec().unwrap(), want, "{text}");
    }
    let error = parse("SUMPRODUCT(A2:A4,A$2:A$4)").without_rows([3]).unwrap_err();
    assert!(error.message().contains("same shape"), "{error}");
}

#[test]
fn one_text_with_other_rows_left_out_gets_its_own_kernel() {
    for Worker { scheduler, on } in workers::<f32>() {
        let (table, result) = (scheduler.buffer(vec![1f32, 10.0, 100.0]), scheduler.zeros::<f32>(3).unwrap());
        for (rows, want) in [(&[][..], 100.0), (&[2], 10.0), (&[2, 3], 1.0)] {
            let formula = Arc::new(parse("$A$4").without_rows(rows.iter().copied()).unwrap());
            let call = scheduler.call("formula_f32").value(formula).reads(&table);
            scheduler.spawn(call.overwrites(&result).on(on)).unwrap();
            assert_eq!(result.to_vec().unwrap(), [want; 3], "without {rows:?} on {on:?}");
        }
    }
}

#[test]
fn a_short_formula_fills_every_row_at_awkward_sizes() {
    for worker in workers::<f32>() {
        for rows in [1, 127, 129, 256, 257, 600] {
            let want = numbers((1..rows).map(|row| 2 * row + 1).chain([rows]));
            assert_eq!(worker.evaluate::<f32>(&["A2+A3"], &[numbers(1..=rows)]), [want]);
        }
    }
}

#[test]
fn more_columns_than_kernel_arguments_at_awkward_sizes() {
    let table: Vec<_> = (0..50).map(|column| numbers([column, 1, 2].into_iter().chain([0; 14]))).collect();
    // The last two prepare column C first, which breaks a run of columns.
    let formulas =
        ["SUM(A2:AX2)-AX3", "SUMPRODUCT(A2:C2,B3:D3)", "SUM(C$2:C2,A$2:AX2)", "MAX(C:C)+MAX(A:AX)"];
    let want = [[1224, 48, 100], [3, 6, 0], [1227, 1278, 1380], [51; 3]].map(numbers);
    for worker in workers::<f32>() {
        let results = worker.evaluate::<f32>(&formulas, &table);
        assert_eq!(
            results.iter().map(|results| &results[..3]).collect::<Vec<_>>(),
            want,
            "on {:?}",
            worker.on
        );
    }
}

#[test]
fn wrong_arguments_are_refused_with_the_cause() {
    let scheduler = cpu(1).scheduler;
    let [short, long, result] = [2, 3, 3].map(|len| scheduler.zeros::<f64>(len).unwrap());
    for (call, words) in [
        (parse("A2+B2").call([&long, &short], &result), "column B has 2 cells"),
        (parse("A2").with_header_cells().call([&long], &result), "needs 4"),
        (parse("C2").call([&long, &long], &result), "column C, past the 2 given"),
        (parse("[x]").call([&long], &result), "no column is called [x]"),
        (parse("[x]").call_named([("x", &long), (" X", &long)], &result), "more than one"),
        (parse("A2").call([&result], &result), "overlap"),
    ] {
        let error = scheduler.spawn(call).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
