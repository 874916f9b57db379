//! `cerium calc`, on CSV files as people save them.

mod common;

use common::{Folder, ends_with, placements};

const PRODUCT: &str = "=[unit price]*[count]";

fn calc(table: impl AsRef<[u8]>, arguments: &[&str], code: i32) -> (Vec<u8>, String) {
    let folder = Folder::new();
    folder.write("in.csv", table);
    let output = ends_with(code, &mut folder.command(&[&["calc", "in.csv"], arguments].concat()));
    (output.stdout, String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn output(table: impl AsRef<[u8]>, arguments: &[&str]) -> String {
    String::from_utf8(calc(table, arguments, 0).0).unwrap()
}

/// The results of a table of one column, both with `|` between their cells.
#[track_caller]
fn results(cells: &str, arguments: &[&str]) -> String {
    let printed =
        output(format!("x\n{}\n", cells.replace('|', "\n")), &[arguments, &["--delimiter", "tab"]].concat());
    let rows = printed.lines().skip(1).map(|line| line.split_once('\t').unwrap_or_default().1);
    rows.collect::<Vec<_>>().join("|")
}

#[test]
fn adds_a_column_on_every_worker() {
    // The command computes in f64, which not every device has.
    let devices: serde_json::Value =
        serde_json::from_str(&Folder::new().succeeds(&["devices", "--json"])).unwrap();
    let has_fp64 = devices["opencl"]["devices"][0]["features"].to_string().contains("fp64");
    for on in placements().into_iter().filter(|&on| on == "cpu" || has_fp64) {
        assert_eq!(
            output("x,y\n1,4\n,0\n710,2\nn/a,-1\n", &["=A2/SUM(B$2:B2)+1/B2", "--on", on]),
            "x,y,result\n1,4,0.5\n,0,#DIV/0!\n710,2,118.833333333333\nn/a,-1,#VALUE!\n"
        );
    }
}

#[test]
fn keeps_the_form_of_the_file() {
    for (table, want) in [
        ("\u{feff}Unit Price,count\r\n1.5,3\r\n", "\u{feff}Unit Price,count,result\r\n1.5,3,4.5\r\n"),
        ("unit price,count\r1.5,3\r2,2", "unit price,count,result\r1.5,3,4.5\r2,2,4\r"),
        ("unit price;count\n1.5;3\n", "unit price;count;result\n1.5;3;4.5\n"),
        ("a,b\tunit price\tcount\nc\t1.5\t3\n", "a,b\tunit price\tcount\tresult\nc\t1.5\t3\t4.5\n"),
        ("sep=:\nunit price:count\n1.5:3\n", "sep=:\nunit price:count:result\n1.5:3:4.5\n"),
        (" unit price , \"count\"\n 1.5 , \"3\"\n", " unit price , \"count\",result\n 1.5 , \"3\",4.5\n"),
        ("Sales, 2024\n\ncount,unit price\n3,1.5\n", "Sales, 2024\n\ncount,unit price,result\n3,1.5,4.5\n"),
        ("count,unit price\n3,1.5\n\n2\n1,1\n\n\n", "count,unit price,result\n3,1.5,4.5\n\n2,,0\n1,1,1\n"),
        ("count,unit price\n3,1.5,\n", "count,unit price,,result\n3,1.5,,4.5\n"),
        ("n,count,unit price\n\"a,\n\"\"b\",3,1.5\n", "n,count,unit price,result\n\"a,\n\"\"b\",3,1.5,4.5\n"),
        ("n, count, unit price\n \"a,b\", 3, 1.5", "n, count, unit price,result\n \"a,b\", 3, 1.5,4.5\n"),
        ("count,unit price\n3,\"1.5\"", "count,unit price,result\n3,\"1.5\",4.5\n"),
        ("count,unit price\n3,", "count,unit price,result\n3,,0\n"),
        ("count,unit price", "count,unit price,result\n"),
    ] {
        assert_eq!(output(table, &[PRODUCT]), want);
    }
    assert_eq!(output("x\n1\n\n3\n", &["-A2"]), "x,result\n1,-1\n\n3,-3\n");
    assert_eq!(output("2023,2024\n1,2\n", &["B2+B$1"]), "2023,2024,result\n1,2,2026\n");
    assert_eq!(output("Cafe\u{301}\n2\n", &["[CAFÉ]"]), "Cafe\u{301},result\n2,2\n");
}

#[test]
fn other_encodings_give_the_same_numbers() {
    assert_eq!(calc(b"n,x\ncaf\xe9,2\n", &["[x]"], 0).0, b"n,x,result\ncaf\xe9,2,2\n");
    let wide: Vec<u8> = "\u{feff}é\tx\r\n1\t2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(output(wide, &["[é]+[x]"]).trim_start_matches('\u{feff}'), "é\tx\tresult\r\n1\t2\t3\r\n");
}

#[test]
fn decimal_commas_are_read_and_written() {
    for (table, want) in [
        ("x;y\n1,5;1.000,5\n", "x;y;result\n1,5;1.000,5;1002\n"),
        ("x,y\n\"1,5\",1\n", "x,y,result\n\"1,5\",1,\"2,5\"\n"),
    ] {
        assert_eq!(output(table, &["A2+B2", "--decimal-comma"]), want);
        assert_eq!(output(table, &["A2+B2"]), want);
    }
    assert_eq!(output("x;y\n1;2,5\n", &["A2/2"]), "x;y;result\n1;2,5;0,5\n");
    assert_eq!(output("x\n1,5\n", &["A2*3", "--decimal-comma"]), "x;result\n1,5;4,5\n");
}

#[test]
fn a_comma_that_may_be_a_delimiter_or_a_decimal_mark_is_not_guessed() {
    for table in
        ["Preis, EUR\r\n1,5\r\n2,25\r\n", "Preis, EUR\nn/a\n3\n1,5 €\n", "Preis, EUR;Art\n1,5\n2,5;x\n"]
    {
        assert!(calc(table, &["A2*2", "--decimal-comma"], 1).1.contains("--delimiter"), "{table}");
    }
    let cut_at = |delimiter| output("a, b\n1,5\n", &["A2*2", "--decimal-comma", "--delimiter", delimiter]);
    assert_eq!([cut_at(";"), cut_at(",")], ["a, b;result\n1,5;3\n", "a, b,result\n1,5,2\n"]);
    let quoted = output("a,b\n1,5\n\"1,5\",2\n", &["A2*2", "--decimal-comma"]);
    assert_eq!(quoted, "a,b,result\n1,5,2\n\"1,5\",2,3\n");
}

#[test]
fn a_mark_that_may_group_thousands_needs_a_flag_or_another_cell() {
    for (cell, with_comma, with_point) in
        [("1.250", "1250", "1.25"), ("1,250", "1,25", "1250"), ("€1.250", "1250", "1.25")]
    {
        for delimiter in [',', ';', '\t', '|'] {
            let error = calc(format!("x{delimiter}y\n\"{cell}\"{delimiter}980\n"), &["A2"], 1).1;
            assert!(
                ["line 2", "--decimal-comma", "--decimal-point"].iter().all(|words| error.contains(words)),
                "{error}"
            );
        }
        assert_eq!(results(cell, &["A2", "--decimal-comma"]), with_comma);
        assert_eq!(results(cell, &["A2", "--decimal-point"]), with_point);
    }
    assert_eq!(results("1.250|0.125", &["A2"]), "1.25|0.125");
    assert_eq!(results("1.250|1.000.000", &["A2"]), "1250|1000000");
    for table in ["x,y\n1.250,0.5\n", "x;y\n1.250;0,5\n", "x,y\n€1.250,0.5\n", "x,y\n1/2/2024,1/13/2024\n"]
    {
        assert!(calc(table, &["A2+B2"], 1).1.contains("two ways"), "{table}");
    }
    calc("x\n1\n", &["A2", "--decimal-comma", "--decimal-point"], 2);
}

#[test]
fn the_last_cell_of_a_long_column_can_show_how_it_is_written() {
    let rows = "1.250;01/02/2024\n".repeat(100_000);
    let printed = output(format!("x;y\n{rows}0,5;13/02/2024\n"), &["SUM([x])+MAX([y])-MIN([y])"]);
    assert_eq!(printed.lines().nth(1), Some("1.250;01/02/2024;125000012,5"));
}

#[test]
fn dates_and_times_are_days() {
    for (cell, days) in [
        ("2024-01-31|2024/1/31|31.01.2024|31/1/24|31-01-2024|31 Jan 2024|31-Jan-24|2024年1月31日", "45322"),
        ("1/31/2024|01/31/24|Jan 31, 2024|January 31, 2024|31 January 2024", "45322"),
        ("2024-01-31T18:00|2024-01-31 18:00:00.000|1/31/2024 6:00 PM|1/31/24, 6:00\u{202f}pm", "45322.75"),
        (
            "2024-01-31T18:00:00Z|2024-01-31T19:00:00+01:00|2024-01-31 13:00 -0500|2024-01-31 20:00:00+02",
            "45322.75",
        ),
        ("6:00|06:00:00|6:00 AM|6 am", "0.25"),
        ("12:00 AM|00:00", "0"),
        ("36:00|36:00:00", "1.5"),
        ("-6:00", "-0.25"),
        ("13/05/55", "20222"),
        ("2024-02-30|31/31/2024|24-01-31|8:61|08:00-10|2024-01-31 25:00|2024-01-311|1.2.3", "#VALUE!"),
    ] {
        assert_eq!(results(cell, &["A2"]), vec![days; cell.split('|').count()].join("|"), "{cell}");
    }
}

#[test]
fn the_order_of_day_and_month_needs_a_flag_or_another_cell() {
    let error = calc("x\n01/01/2024\n01/02/2024\n", &["A2"], 1).1;
    assert!(["line 3", "--day-first", "--month-first"].iter().all(|words| error.contains(words)), "{error}");
    assert_eq!(results("01/02/2024", &["A2", "--day-first"]), "45323");
    assert_eq!(results("01/02/2024", &["A2", "--month-first"]), "45293");
    assert_eq!(results("01/02/2024|13/02/2024", &["A2"]), "45323|45335");
    assert_eq!(results("01/02/2024|01/13/2024", &["A2"]), "45293|45304");
    assert!(calc("x\n13/01/2024\n01/13/2024\n", &["A2"], 1).1.contains("line 3"));
    assert!(calc("x\n13/01/2024\n", &["A2", "--month-first"], 1).1.contains("leave out --month-first"));
}

#[test]
fn an_amount_in_any_currency_is_a_number() {
    let amounts = "₹50|CHF 50|50 EUR|R$ 50|US$50|50 $US|50 zł|50 Kč|50 kr.|Rs.50|Fr. 50.–|R 50|R50.00|50円|￥50|₿50|50.-";
    assert_eq!(results(amounts, &["A2"]), vec!["50"; amounts.split('|').count()].join("|"));
    assert_eq!(
        results("-$5|$-5|($5)|$(5)|USD -5|5- €|$.50|₹1,23,456.5", &["A2"]),
        "-5|-5|-5|-5|-5|-5|0.5|123456.5"
    );
    assert_eq!(results("1.250,- €|12,-", &["A2"]), "1250|12");
}

#[test]
fn what_looks_like_a_number_never_drops_out_of_a_sum() {
    for cell in
        ["12 kg", "ca. 12", "<5", "5+", "1/2", "½", "$5M", "5 M€", "5K", "50¢", "1,23,4", "١٢", "#####"]
    {
        assert_eq!(results(&format!("{cell}|1"), &["SUM([x])"]), "#VALUE!|#VALUE!", "{cell}");
    }
    for cell in ["inf", "-Infinity", "∞", "NaN", "1e999"] {
        assert_eq!(results(&format!("{cell}|1"), &["MAX(A:A)"]), "#NUM!|#NUM!", "{cell}");
    }
    assert_eq!(results("n/a|-|Q1|1", &["SUM([x])"]), "1|1|1|1");
    for header in ["2024-01-31", "USD 1000", "per 100 g"] {
        assert_eq!(output(format!("{header}\n1\n"), &["SUM(A:A)"]), format!("{header},result\n1,1\n"));
    }
}

#[test]
fn results_have_fifteen_digits_or_are_whole() {
    assert_eq!(results("0.7|-0.1|0", &["A2*12"]), "8.4|-1.2|0");
    assert_eq!(results("0.7", &["A2*12", "--exact"]), "8.399999999999999");
    assert_eq!(
        results("1|1e-20|1e30", &["A2/3"]),
        "0.333333333333333|3.33333333333333e-21|3.33333333333333e29"
    );
    let whole = "1234567890123456|-9007199254740992|100000000000000000000|1.7976931348623157e308";
    assert_eq!(results(whole, &["A2"]), whole);
    assert_eq!(results("1234567890123456789", &["A2"]), "1.23456789012346e18");
}

#[test]
fn a_result_too_large_is_an_error_value() {
    for formula in
        ["A2*A2", "A2+A2", "SUM([x])", "A2*A2-A2*A2", "EXP(A2)", "ROUND(A2,-308)", "SUMPRODUCT([x],[x])"]
    {
        assert_eq!(results("1.7e308|1.7e308", &[formula]), "#NUM!|#NUM!", "{formula}");
    }
}

#[test]
fn an_empty_row_has_no_result_and_is_in_no_window() {
    assert_eq!(output("a,b\nx,1\n,\n \r\ny,2\n,\n", &["B2+B3"]), "a,b,result\nx,1,3\n,,\n \r\ny,2,2\n,,\n");
    assert_eq!(results("1||3|5||7", &["AVERAGE(A2:A3)"]), "2||4|6||7");
    assert_eq!(results("1||3||10", &["A2*$A$6"]), "10||30||100");
}

#[test]
fn each_run_gets_a_header_of_its_own() {
    let second = output(output("x\n1\n", &["[x]+1"]), &["[result]*2"]);
    assert_eq!(output(second, &["[result2]*2"]), "x,result,result2,result3\n1,2,4,8\n");
}

#[test]
fn a_row_of_totals_is_not_counted_twice() {
    let (table, share) = ("a,b\nx,1\ny,3\nTotal:,4\n", "[b]/SUM([b])");
    let error = calc(table, &[share], 1).1;
    assert!(error.contains("line 4") && error.contains("--last-row totals"), "{error}");
    assert_eq!(
        output(table, &[share, "--last-row", "totals"]),
        "a,b,result\nx,1,0.25\ny,3,0.75\nTotal:,4,\n"
    );
    assert_eq!(
        output(table, &["B2/B$4", "--last-row", "data"]),
        "a,b,result\nx,1,0.25\ny,3,0.75\nTotal:,4,1\n"
    );
    assert_eq!(output(table, &["[b]*2"]), "a,b,result\nx,1,2\ny,3,6\nTotal:,4,8\n");
    assert_eq!(output("a\n", &["A2", "--last-row", "totals"]), "a,result\n");
}

#[test]
fn no_error_cell_is_skipped_as_text() {
    let sum = |cell| output(format!("x\n{cell}\n"), &["SUM(A2:A3)"]);
    for cell in ["#NULL!", "#SPILL!", "#CALC!", "#GETTING_DATA", "#WERT!", "#¡REF!", "#NOM?", "Err:502"] {
        assert_eq!(sum(cell), format!("x,result\n{cell},#VALUE!\n"));
    }
    for cell in ["#", "#wow!", "Err:"] {
        assert_eq!(sum(cell), format!("x,result\n{cell},0\n"));
    }
}

#[test]
fn formatted_numbers_have_their_values() {
    let cells = "1,234.5|1,234|1 234|$5|-5 €|12.5%|(3)|−3|+1E+03|.5|TRUE|１２|#N/A|NaN|10²|1e999|0.1|1e-320";
    let want = "1234.5|1234|1234|5|-5|0.125|-3|-3|1000|0.5|1|12|#N/A|#NUM!|#VALUE!|#NUM!|0.1|1e-320";
    assert_eq!(results(cells, &["A2"]), want);
}

#[test]
fn what_is_doubtful_is_refused_with_the_cause() {
    let cases: [(&[u8], &str, &str); 13] = [
        (b"x;y\n1.5;2\n1,5;2\n", "A2", "line 3, column A: \"1,5\" has a decimal comma"),
        (b"x;y\n1,234;2\n", "A2", "--decimal-comma"),
        (b"x,y\n1, \"2", "A2", "the quote on line 2 is never closed"),
        (b"x\n1,5\n", "A2", "--decimal-comma"),
        (b"x,y\n1,2\n1,5,2\n", "B2", "line 3 has 3 cells"),
        (b"a,b;c\n1,2;3\n", "A2", "--delimiter"),
        (b"x,y\n1,\"2\n3,4\n", "A2", "the quote on line 2 is never closed"),
        (b"x,y\n1,2\n", "C2", "ends at column B"),
        (b"x,y\n1,2\n", "[z]", "no column is called [z]"),
        (b"x,X\n1,2\n", "[x]", "columns A and B are both called [x]"),
        (b"caf\xe9,y\n1,2\n", "[café]", "save the file as UTF-8"),
        (b"\xef\xbb\xbf\r\n", "A2", "empty"),
        (b"PK\x03\x04\x14\0", "A2", "not CSV"),
    ];
    for (table, formula, words) in cases {
        let (printed, error) = calc(table, &[formula], 1);
        assert!(printed.is_empty() && error.contains("in.csv") && error.contains(words), "{words}: {error}");
    }
    assert!(calc("x;y\n1.5;2\n", &["A2", "--decimal-comma"], 1).1.contains("leave out --decimal-comma"));
    assert!(calc("x\n1\n", &["=1+SQR(A2)"], 1).1.contains("  =1+SQR(A2)\n     ^^^"));
    assert!(calc("x\n1\n", &["A2", "--delimiter", "ab"], 2).1.contains("--delimiter"));
}

#[test]
fn likely_mistakes_get_a_warning() {
    assert!(calc("x\n1\n12 kg\n", &["SUM(A:A)"], 0).1.contains("line 3, column A: \"12 kg\" is not read"));
    assert!(calc("x\n1\nQ1\n", &["SUM(A:A)"], 0).1.contains("\"Q1\" is text"));
    assert!(calc(b"x\n\xa35\n", &["A2"], 0).1.contains("save the file as UTF-8"));
    assert!(calc("Sales,\nx,y\n1,2\n", &["B2"], 0).1.contains("if it is a title"));
    assert_eq!(calc("x,y\n1,n/a\n", &["A2+B2"], 0).1, "");
}

#[test]
fn a_large_file_is_replaced_whole_or_not_at_all() {
    let (folder, rows) = (Folder::new(), 1..=60_000u64);
    let row = |n: u64| format!("{n},\"a note of\n{n} lines, in quotes or not\"");
    let table: String = rows.clone().map(|n| row(n) + "\n").collect();
    let arguments = ["calc", "in.csv", "SUM(A$2:A2)", "--output", "in.csv"];

    let faulty = format!("n,note\n{table}1,2,3\n");
    folder.write("in.csv", &faulty);
    assert!(folder.fails(1, &arguments).contains("line 120002"));
    assert!(folder.read("in.csv") == faulty.as_bytes() && folder.names() == ["in.csv"]);

    folder.write("in.csv", format!("n,note\n{table}"));
    assert_eq!(folder.succeeds(&arguments), "");
    let want: String = rows.map(|n| format!("{},{}\n", row(n), n * (n + 1) / 2)).collect();
    assert!(folder.read("in.csv") == format!("n,note,result\n{want}").as_bytes());
}

#[test]
#[cfg(target_os = "linux")]
fn a_table_too_large_for_memory_is_an_error() {
    let folder = Folder::new();
    folder.write("in.csv", format!("{}x\n{}", "x,".repeat(50_000), "1\n".repeat(100_000)));
    let arguments = ["calc", "in.csv", "A2", "--output", "out.csv", "--on", "cpu", "--threads", "1"];
    let error = common::error_of(1, &mut folder.command_after("ulimit -v 500000", &arguments));
    assert!(error.contains("not enough memory") && folder.names() == ["in.csv"], "{error}");
}

#[test]
fn prints_the_kernel() {
    assert!(output("", &["COSH([secret])", "--print-kernel"]).contains("kernel void formula"));
}
