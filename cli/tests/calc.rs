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

#[test]
fn adds_a_column_on_every_worker() {
    for on in placements() {
        assert_eq!(
            output("x,y\n1,4\n,0\n710,2\nn/a,-1\n", &["=A2/SUM(B$2:B2)+1/B2", "--on", on]),
            "x,y,result\n1,4,0.5\n,0,#DIV/0!\n710,2,118.83333333333333\nn/a,-1,#VALUE!\n"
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
        ("count,unit price\n3,1.5\n\n2\n1,1\n\n\n", "count,unit price,result\n3,1.5,4.5\n,,0\n2,,0\n1,1,1\n"),
        ("count,unit price\n3,1.5,\n", "count,unit price,,result\n3,1.5,,4.5\n"),
        ("n,count,unit price\n\"a,\n\"\"b\",3,1.5\n", "n,count,unit price,result\n\"a,\n\"\"b\",3,1.5,4.5\n"),
        ("count,unit price", "count,unit price,result\n"),
    ] {
        assert_eq!(output(table, &[PRODUCT]), want);
    }
    assert_eq!(output("x\n1\n\n3\n", &["-A2"]), "x,result\n1,-1\n,0\n3,-3\n");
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
        ("x;y\n1,5;1.000\n", "x;y;result\n1,5;1.000;1001,5\n"),
        ("x,y\n\"1,5\",1\n", "x,y,result\n\"1,5\",1,\"2,5\"\n"),
    ] {
        assert_eq!(output(table, &["A2+B2", "--decimal-comma"]), want);
    }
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
    for (cell, with_comma, with_point) in [("1.250", "2500", "2.5"), ("1,250", "2,5", "2500")] {
        let table = format!("x;y\n{cell};980\n");
        let error = calc(&table, &["A2*2"], 1).1;
        for (flag, want) in [("--decimal-comma", with_comma), ("--decimal-point", with_point)] {
            assert!(error.contains(flag), "{error}");
            assert_eq!(output(&table, &["A2*2", flag]), format!("x;y;result\n{cell};980;{want}\n"));
        }
    }
    assert_eq!(output("x;y\n1.250;0.5\n", &["A2*2"]), "x;y;result\n1.250;0.5;2.5\n");
    assert_eq!(output("x,y\n1.250,1\n", &["A2*2"]), "x,y,result\n1.250,1,2.5\n");
    calc("x\n1\n", &["A2", "--decimal-comma", "--decimal-point"], 2);
}

#[test]
fn no_error_cell_is_skipped_as_text() {
    let sum = |cell| output(format!("x\n{cell}\n"), &["SUM(A2:A3)"]);
    for cell in ["#NULL!", "#SPILL!", "#CALC!", "#GETTING_DATA", "#WERT!", "#¡REF!", "#NOM?", "Err:502"] {
        assert_eq!(sum(cell), format!("x,result\n{cell},#VALUE!\n"));
    }
    for cell in ["#", "#1!", "#FF0000", "#wow!", "Err:"] {
        assert_eq!(sum(cell), format!("x,result\n{cell},0\n"));
    }
}

#[test]
fn formatted_numbers_have_their_values() {
    let cells = "1,234.5|1,234|1 234|$5|-5 €|12.5%|(3)|−3|+1E+03|.5|TRUE|１２|#N/A|NaN|10²|1e999|0.1|1e-320";
    let want = "1234.5|1234|1234|5|-5|0.125|-3|-3|1000|0.5|1|12|#N/A|#VALUE!|#VALUE!|#NUM!|0.1|1e-320";
    let printed = output(format!("x\n{}\n", cells.replace('|', "\n")), &["A2", "--delimiter", "tab"]);
    let results: Vec<_> = printed.lines().skip(1).map(|line| line.split_once('\t').unwrap().1).collect();
    assert_eq!(results.join("|"), want);
}

#[test]
fn what_is_doubtful_is_refused_with_the_cause() {
    let cases: [(&[u8], &str, &str); 13] = [
        (
            b"x;y\n1;2\n1,5;2\n",
            "A2",
            "line 3, column A: \"1,5\" is a number only if the decimal mark is a comma",
        ),
        (b"x;y\n1,234;2\n", "A2", "--decimal-comma"),
        (b"x;y\n1.234;2,5\n", "A2", "--decimal-comma"),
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
    assert!(calc("x\n1\n12 kg\n", &["SUM(A:A)"], 0).1.contains("line 3, column A: \"12 kg\" is text"));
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
    folder.write("in.csv", format!("{}x{}1\n", "x,".repeat(50_000), "\n".repeat(100_000)));
    let arguments = ["calc", "in.csv", "A2", "--output", "out.csv", "--on", "cpu", "--threads", "1"];
    let error = common::error_of(1, &mut folder.command_after("ulimit -v 500000", &arguments));
    assert!(error.contains("not enough memory") && folder.names() == ["in.csv"], "{error}");
}

#[test]
fn prints_the_kernel() {
    assert!(output("", &["COSH([secret])", "--print-kernel"]).contains("kernel void formula"));
}
