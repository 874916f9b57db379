//! Money comes out as it does in decimal arithmetic, which here is that of whole cents.

use cerium::formula::Cell;

use crate::{numbers, workers};

#[test]
fn random_prices_give_what_whole_cents_give() {
    type Case = (&'static str, fn(i64, i64) -> f64);
    fn money(cents: i64) -> f64 {
        cents as f64 / 100.0
    }
    let cases: [Case; 13] = [
        ("ROUND(A2*1.5,2)", |price, _| money((price * 15 + 5) / 10)),
        ("ROUND(-A2*0.15,2)", |price, _| -money((price * 15 + 50) / 100)),
        ("ROUND((A2+B2)*10)", |price, fee| ((price + fee + 5) / 10) as f64),
        ("INT(A2*100)", |price, _| price as f64),
        ("INT(-A2/0.05)", |price, _| (-price).div_euclid(5) as f64),
        ("ROUND(MOD(A2,0.05),4)", |price, _| money(price % 5)),
        ("ROUND(MOD(-A2*100,7),3)", |price, _| (-price).rem_euclid(7) as f64),
        ("(A2+B2=C2)+(A2+B2<=C2)+(A2+B2>=C2)", |_, _| 3.0),
        ("(A2+B2<>C2)+(A2+B2<C2)+(A2+B2>C2)", |_, _| 0.0),
        ("A2+B2<C2+0.01", |_, _| 1.0),
        ("A2+B2-C2", |_, _| 0.0),
        ("SUM(A2,B2,-C2)", |_, _| 0.0),
        ("SUM(A$2:B2,D$2:D2)", |_, _| 0.0),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut cents = || {
        let digits = random.u32(1..=11);
        random.i64(1..10i64.pow(digits))
    };
    let rows: Vec<_> = (0..10_000).map(|_| (cents(), cents())).collect();
    let column = |cents: fn(i64, i64) -> i64| numbers(rows.iter().map(|&(a, b)| money(cents(a, b))));
    let table = [column(|a, _| a), column(|_, b| b), column(|a, b| a + b), column(|a, b| -a - b)];
    let formulas = cases.map(|case| case.0);
    for worker in workers::<f64>() {
        for (results, (formula, want)) in worker.evaluate::<f64>(&formulas, &table).into_iter().zip(cases) {
            for (got, &(price, fee)) in results.into_iter().zip(&rows) {
                assert_eq!(
                    got,
                    Cell::Number(want(price, fee)),
                    "{formula} of {price}, {fee} on {:?}",
                    worker.on
                );
            }
        }
    }
}

#[test]
fn only_noise_is_dropped() {
    let cases = [
        ("1e15+A2-1e15", 1.0),
        ("1e15+A2=1e15", 0.0),
        ("1.1e20*3*A2=3.3e20", 1.0),
        ("A2*1e-300=0", 0.0),
        ("A2+1e-14>1", 1.0),
        ("INT(A2*9.99999999999999)", 9.0),
        ("INT(A2*-1e-20)", -1.0),
        ("INT(A2*1700000000123999/1000)", 1_700_000_000_123.0),
        ("ROUND(A2*2.49999999999999)", 2.0),
        ("ROUND(A2*1234.5678,0.3/0.1)", 1234.568),
        ("MOD(A2*1e17,3)", 1.0),
        ("MOD(A2*1999999999999999,1e15)", 999_999_999_999_999.0),
        ("MOD(A2*1e308,1e-10)", 0.0),
        ("SUM(A2*1e14,0.01,-1e14)", 0.01),
        ("SUM(A2,1e-14,-1)", 1e-14),
    ];
    for worker in workers::<f64>() {
        let results = worker.evaluate::<f64>(&cases.map(|case| case.0), &[numbers([1])]);
        for (got, (formula, want)) in results.into_iter().zip(cases) {
            assert_eq!(got, [Cell::Number(want)], "{formula} on {:?}", worker.on);
        }
    }
}

#[test]
fn every_bit_of_an_f32_counts() {
    let table = [numbers([1f32.next_down()])];
    for worker in workers::<f32>() {
        let results = worker.evaluate::<f32>(&["A2<1", "INT(A2)", "SIGN(A2-1)", "SIGN(SUM(A2,-1))"], &table);
        assert_eq!(results.concat(), numbers([1, 0, -1, -1]), "on {:?}", worker.on);
    }
}
